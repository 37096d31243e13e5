"""Runs, commands and exports that start from a pretrained translator."""

import json
import logging

import numpy as np
import pytest
import support
import tiny_models

import keras_unidrop as ud
from keras_unidrop.errors import InputError
from keras_unidrop.settings.parse import from_keywords
from keras_unidrop.storage.saved_model import verification
from keras_unidrop.utils import machine

# Model-written, in the letters that the tiny vocabularies have.
PAIRS = [
    ("the dog sleeps.", "der hund schläft."),
    ("a cat!", "eine katze!"),
    ("a tree", "ein baum"),
]
DATA = {"pairs": PAIRS, "valid_pairs": PAIRS}
SOURCES = [source for source, _ in PAIRS]


def flags_of(name, folder):
    source, reference = tiny_models.family(name, folder)
    return {"pretrained": source, **reference["direction"]}


def task(**flags):
    return support.task("translator", *from_keywords("translator", DATA | flags))


def test_the_recipe_keeps_the_models_own_dropouts_and_suits_its_weights(tmp_path):
    t5, marian = (flags_of(name, tmp_path) for name in ("t5", "marian"))
    own = dict.fromkeys(("residual", "attention", "activation", "output"), 0.1)
    recipe = task(**t5).recipe
    assert (
        recipe.rates
        == ud.UniDropConfig.off().replace(**own)
        == task(**t5, unidrop="off").recipe.rates
    )
    assert recipe.last_step(200) == 600 and recipe.ends_at_zero
    rates = [
        task(**each).recipe["training.peak_rate"] for each in (t5, marian, marian | {"lora": 4})
    ]
    assert rates == [5e-4, 1e-4, 1e-3]
    assert task(**t5, unidrop="on").recipe.rates.decoder_layer == 0.1
    assert task(start_from=t5.pop("pretrained"), **t5).recipe.rates == recipe.rates


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_dim": 32}, "cannot change to 32"),
        ({"source_numbers": "1.000,5"}, "writes numbers itself"),
        ({"start_from": "run"}, "either --pretrained or --from"),
        ({"pretrained": None}, "`source_prefix` is for --pretrained"),
        ({"pretrained": None, "source_prefix": None, "lora": 4}, "changes a trained model"),
    ],
)
def test_mistakes_are_explained(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        task(**flags_of("t5", tmp_path) | changes)


def test_a_model_that_cannot_be_trained_in_this_memory_is_refused(tmp_path, monkeypatch):
    flags = flags_of("t5", tmp_path)
    tiny_models.edit_json(flags["pretrained"] / "config.json", d_model=1024, d_ff=65536)
    monkeypatch.setattr(machine, "total_memory", lambda: 9e9)
    with pytest.raises(InputError, match=r"Training it needs.*--lora"):
        task(**flags)
    assert task(**flags, lora=8).recipe["training.lora"] == 8


def test_what_the_vocabulary_cannot_spell_is_reported(tmp_path, caplog):
    pairs = [*PAIRS, ("a cat", "eine Ω")]
    task(**flags_of("marian", tmp_path), pairs=pairs).new_tokenizer()
    (warning,) = (r.getMessage() for r in caplog.records if "cannot spell" in r.getMessage())
    assert "25.0% of the targets, such as Ω" in warning
    rows = [("good", "a"), ("bad 7", "b")] * 5
    flags = {"train": rows, "valid": rows, "pretrained": tiny_models.bert(tmp_path / "bert")}
    support.task("classifier", *from_keywords("classifier", flags)).new_tokenizer()
    assert "50.0% of the texts, such as 7" in caplog.text


def test_word_dropout_spares_the_prefix(tmp_path):
    tokenizer = task(**flags_of("t5", tmp_path)).new_tokenizer()
    rates = ud.UniDropConfig(sequence_keep=0, token=0.999)
    ((inputs, _),) = ud.data.translation_dataset(PAIRS[1:2], tokenizer, unidrop=rates)
    row, prefix = inputs["source"].numpy().max(0), tokenizer.prompt.source
    assert tuple(row[: len(prefix)]) == prefix
    assert np.count_nonzero(row) < len(prefix) + len(tokenizer.tokenize(["a cat!"])[0]) + 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mbart50", "flan_t5"])
def test_it_learns_is_stored_and_trains_on(name, tmp_path):
    flags = flags_of(name, tmp_path) | {
        "peak_rate": 0.02,
        "batch_tokens": 64,
        "unidrop_residual": 0,
    }
    ud.train(tmp_path / "run", **DATA, **flags, steps=150, verbose=False)
    stored = ud.load(tmp_path / "run")
    assert stored.translate(SOURCES, beam_size=2) == [target for _, target in PAIRS]
    setup = ud.prepare(**DATA, start_from=tmp_path / "run", verbose=False)
    assert setup.tokenizer == stored.tokenizer
    assert (
        setup.recipe["training.peak_rate"]
        == task(**flags_of(name, tmp_path)).recipe["training.peak_rate"]
    )
    support.assert_all_close(setup.model.get_weights(), stored.model.get_weights(), 0)


@pytest.mark.parametrize("kind", ["translator", pytest.param("classifier", marks=pytest.mark.slow)])
def test_lora_changes_only_the_linear_maps_by_its_rank_and_resumes(kind, tmp_path, eager, caplog):
    train, flags = ud.train, DATA | flags_of("flan_t5", tmp_path) | {"batch_tokens": 64}
    if kind == "classifier":
        train, flags = ud.train_classifier, {"train": support.REVIEWS, "refit_head": False}
        flags["pretrained"] = tiny_models.family("modernbert", tmp_path)[0]
    start = getattr(ud, train.__name__.replace("train", "prepare"))(**flags, verbose=False).model
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        for steps in (2, 3):
            train(tmp_path / "run", **flags, lora=2, peak_rate=0.02, steps=steps, verbose=False)
    assert "Resuming from step 2" in caplog.text
    stored = ud.load(tmp_path / "run").model
    assert "layer_changes" not in stored.get_config()
    for before, after in zip(start.weights, stored.weights, strict=True):
        change = after.numpy() - before.numpy()
        if "head" not in before.path:
            rank = np.linalg.matrix_rank(change, 1e-6) if change.ndim == 2 else int(change.any())
            assert rank == (2 if before.name == "kernel" else 0), before.path
    scores = [r["val_loss"] for r in support.metrics(tmp_path / "run") if r.get("final")]
    valid = getattr(ud, train.__name__.replace("train", "prepare"))(**flags, verbose=False).valid
    stored.compile()
    assert stored.evaluate(valid, verbose=0, return_dict=True)["loss"] == pytest.approx(
        scores[-1], 1e-4
    )


@pytest.mark.slow
def test_the_commands_take_a_pretrained_model_as_it_is(tmp_path):
    source, reference = tiny_models.family("marian", tmp_path)
    greedy = [pair["greedy"] for pair in reference["pairs"][:1]]
    support.write_pairs(tmp_path, [*zip(reference["sources"], greedy, strict=False)])
    data = "--source", str(tmp_path / "train.de"), "--target", str(tmp_path / "train.en")
    search = "--target-language", "deu", "--beam-size", "1", "--json"
    status, out, err = support.command("evaluate", source, *data, *search)
    assert status == 0, err
    assert json.loads(out)["chrf"] == pytest.approx(100)
    for arguments, message in [
        (["translate", str(source)], "--target-language"),
        (["translate", str(tmp_path), "--source-prefix", "x"], "is for a Hugging Face model"),
        (["translate", str(tmp_path / "typo")], "does not exist"),
    ]:
        status, _, err = support.command(*arguments)
        assert status == 1 and message in err


@pytest.mark.parametrize("name", ["marian", pytest.param("t5", marks=pytest.mark.slow)])
def test_the_export_translates_raw_text_without_this_package(name, tmp_path):
    source, reference = tiny_models.family(name, tmp_path)
    translator = ud.Translator.from_pretrained(source, **reference["direction"], beam_size=1)
    folder = translator.export(tmp_path / "export", check=False)
    verification.check_servable(folder)
    request = "serving_default", {"text": reference["sources"][:1]}
    python = support.SERVING_PYTHON if support.SERVING_PYTHON.exists() else None
    ((answer,),) = verification.run_in_sessions([(folder, [request])], python)
    assert answer["translation"] == [reference["pairs"][0]["greedy"]]
    rebuilt = ud.prepare(**DATA, start_from=folder, verbose=False)
    assert rebuilt.tokenizer == translator.tokenizer
    support.assert_all_close(rebuilt.model.get_weights(), translator.model.get_weights(), 0)


@pytest.mark.slow
def test_barts_export_takes_ids_as_transformers_gives_them(tmp_path):
    source, reference = tiny_models.family("bart", tmp_path)
    translator = ud.Translator.from_pretrained(source, beam_size=2)
    folder = translator.export(tmp_path / "export")
    exported, text = ud.load(folder), reference["sources"][0]
    wanted = translator.translate(text)
    ids = [[0, *translator.tokenizer.tokenize([text]).values.numpy().tolist(), 2]]
    ((answer,),) = verification.run_in_sessions(
        [(folder, [("serving_default", {"token_ids": ids})])]
    )
    assert answer["translation"] == [wanted] == exported.translate([text])
    assert (folder / "assets.extra/tokenizer.json").exists()
    assert exported.score([text], ["hund"]) == pytest.approx(translator.score([text], ["hund"]))
    assert exported.sample(text, top_k=1) == translator.translate(text, beam_size=1)
