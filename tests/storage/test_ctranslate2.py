import json
import shutil
import sys

import ctranslate2
import numpy as np
import pytest
import sentencepiece
import support
from support import command

import keras_unidrop as ud
from keras_unidrop.inference.loading import load_trainable_translator
from keras_unidrop.storage import ctranslate2_spec


@pytest.fixture(scope="module")
def folder(run_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ctranslate2")
    status, out, err = command("export", run_folder, "--out", folder, "--format", "ctranslate2")
    assert (status, out) == (0, f"{folder}\n"), err
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {"normalize_first": False, "activation": "gelu", "num_decoder_layers": 2},
        {"learned_positions": True, "max_positions": 6, "activation": "silu"},
    ],
)
def test_it_computes_what_the_model_does(changes, tokenizer, tmp_path):
    model = support.small_model(tokenizer.vocabulary_size, **changes)
    generator = np.random.default_rng(1)
    model.set_weights([w + generator.normal(0, 0.3, w.shape) for w in model.get_weights()])
    ours = ud.Translator(model, tokenizer)
    theirs = ud.load(ours.export(tmp_path, format="ctranslate2", check=False))
    sides = [*support.SOURCES, "", "a"], [*support.TARGETS, "A", ""]
    support.assert_all_close(theirs.score(*sides), ours.score(*sides), 1e-4)
    rebuilt, (inputs, _) = (
        theirs._model_and_tokenizer()[0],
        support.batch_of(support.random_pairs(4)),
    )
    support.assert_all_close(rebuilt(inputs), model(inputs), 1e-4)
    # This model hardly ever ends, so each sentence runs into its own limit.
    assert theirs.translate(support.SOURCES, 1) == ours.translate(support.SOURCES, 1)
    assert theirs.translate(support.SOURCES) == [theirs.translate(s) for s in support.SOURCES]


def test_the_commands_take_its_folder(folder, tmp_path):
    lines = "\n".join(["hallo", "", "  ", "welt", "a " * 5000, "\0"]).encode().replace(b"\0", b"\1")
    status, out, err = command("translate", folder, "--beam-size", 2, stdin=lines)
    assert status == 0 and not err
    assert out.split("\n")[:4] == ["HELLO", "", "", "WORLD"] and out.count("\n") == 6
    source, target = support.write_pairs(tmp_path)
    scores = command("evaluate", folder, "--source", source, "--target", target, "--json")[1]
    assert json.loads(scores)["chrf"] == pytest.approx(100)


def test_its_scores_are_ours_and_its_n_best_distinct(folder, overfitted):
    found, expected = (each.n_best(support.SOURCES, 3) for each in (ud.load(folder), overfitted))
    for theirs, ours in zip(found, expected, strict=True):
        assert theirs[0] == (ours[0].text, pytest.approx(ours[0].score, abs=0.01))
        assert len({text for text, _ in theirs}) == len(theirs) > 1


def test_int8_is_smaller_and_runs_without_this_package(folder, overfitted, tmp_path):
    small = overfitted.export(tmp_path / "int8", format="ctranslate2", quantization="int8")
    assert (small / "model.bin").stat().st_size < 0.7 * (folder / "model.bin").stat().st_size
    pieces = sentencepiece.SentencePieceProcessor(str(small / "tokenizer.model"))
    engine = ctranslate2.Translator(str(small))
    # Greedy, as the engine's default beam of 2 can miss this model's best output, even in float32.
    results = engine.translate_batch(pieces.encode(support.SOURCES, out_type=str), beam_size=1)
    assert [pieces.decode(result.hypotheses[0]) for result in results] == support.TARGETS
    assert engine.compute_type.startswith("int8")
    rounded = load_trainable_translator(small).model.get_weights()
    assert 0 < support.largest_change(rounded, overfitted.model.get_weights()) < 0.03


def test_wrong_weights_fail_the_check(overfitted, tmp_path, monkeypatch):
    def neutral(place, norm):
        place.gamma, place.beta = np.ones_like(norm.gamma), np.zeros_like(norm.beta)

    monkeypatch.setattr(ctranslate2_spec, "_set_norm", neutral)
    with pytest.raises(ud.errors.ExportError, match="was not kept"):
        overfitted.export(tmp_path / "out", format="ctranslate2")
    assert not list(tmp_path.iterdir())


def test_mistakes_are_explained_and_overwrite_nothing(folder, overfitted, tmp_path, monkeypatch):
    before = support.snapshot(folder)
    for kind in ("ctranslate2", "saved_model"):
        with pytest.raises(ValueError, match="is taken"):
            overfitted.export(folder, format=kind)
    assert support.snapshot(folder) == before

    model = support.small_model(overfitted.tokenizer.vocabulary_size, activation="mish")
    with pytest.raises(ValueError, match="no activation 'mish'"):
        ud.Translator(model, overfitted.tokenizer).export(tmp_path / "mish", format="ctranslate2")

    damaged = shutil.copytree(folder, tmp_path / "damaged")
    (damaged / "model.bin").write_bytes(before[folder / "model.bin"][:5000])
    assert "incomplete or damaged" in command("translate", damaged)[2]

    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert 'pip install ".[ctranslate2]"' in command("translate", folder)[2]
