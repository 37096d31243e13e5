import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.decoding import sentences

MIXED = [*support.SOURCES[:6], "zwei kinder essen kalte milch auf dem tisch heute", "🦊"]


@pytest.fixture(scope="module")
def untrained(tokenizer):
    """A model that rambles, in bytes and control characters too."""
    model = support.small_model(
        tokenizer.vocabulary_size, normalize_first=False, learned_positions=True
    )
    return ud.Translator(model, tokenizer)


def test_sixteen_pairs_are_reproduced_live_reloaded_and_exported(
    overfitted, run_folder, export_folder
):
    for translator in (overfitted, ud.load(run_folder), ud.load(export_folder.parent)):
        assert translator.translate(support.SOURCES) == support.TARGETS
    assert overfitted.translate("welt", beam_size=1) == "WORLD"


@pytest.mark.parametrize("name", ["overfitted", "untrained"])
def test_a_translation_does_not_depend_on_its_batch(name, request):
    translator = request.getfixturevalue(name)
    alone = [translator.translate(text) for text in MIXED]
    assert translator.translate(MIXED) == alone
    assert translator.translate(MIXED[::-1] * 9) == alone[::-1] * 9


@pytest.mark.parametrize("name", ["overfitted", "untrained"])
def test_cached_and_uncached_decoding_agree(name, request):
    translator = request.getfixturevalue(name)
    model, tokenizer = translator.model, translator.tokenizer
    call = tf.function(model, reduce_retracing=True)
    for text in MIXED[:3]:
        source, target = [*tokenizer.tokenize(text).numpy(), 3], [2]
        while target[-1] != 3 and len(target) <= sentences.longest_translation(len(source) - 1):
            logits = call({"source": tf.constant([source]), "target": tf.constant([target])})
            lowest = 3 if len(target) > 1 else 4
            target.append(lowest + int(np.argmax(logits[0, -1, lowest:])))
        expected = " ".join(tokenizer.detokenize(target).numpy().decode().split())
        assert translator.translate(text, beam_size=1) == expected


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_scoring_a_translation_gives_the_score_of_the_search(overfitted, alpha):
    found = [best for (best,) in overfitted.n_best(support.SOURCES, 1, length_penalty=alpha)]
    scores = overfitted.score(support.SOURCES, [best.text for best in found], alpha)
    assert scores == pytest.approx([best.score for best in found], abs=1e-4)
    assert overfitted.score(["welt"], ["HELLO"], alpha)[0] < scores[1] - 0.5


def test_n_best_entries_are_distinct_and_ranked(overfitted):
    for ranked in overfitted.n_best(support.SOURCES, 8, beam_size=8):
        texts, scores = zip(*ranked, strict=True)
        assert len(set(texts)) == len(texts) > 1
        assert list(scores) == sorted(scores, reverse=True)
    with pytest.raises(ValueError, match="`n` must be an integer of at most 5"):
        overfitted.n_best(["welt"], 6)


def test_a_score_is_the_models_mean_log_probability(overfitted, tokenizer):
    sides = support.SOURCES, support.TARGETS[::-1]
    ids = zip(*(tokenizer.tokenize(side).to_list() for side in sides), strict=True)
    inputs, labels = support.batch_of(list(ids))
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, overfitted.model(inputs))
    expected = -np.mean(losses.numpy(), axis=1, where=labels > 0)
    support.assert_all_close(overfitted.score(*sides), expected, 1e-4)


def test_two_spellings_of_one_text_count_once(tokenizer):
    ids = [[[tokenizer.vocabulary.index(piece)] for piece in ("a", "<0x61>", "b")]]
    texts, scores = sentences.ranked_texts(tokenizer, tf.constant(ids), [[-1.0, -2.0, -3.0]])
    assert texts.numpy().tolist() == [[b"a", b"b", b""]]
    assert scores.numpy().tolist() == [[-1, -3, -np.inf]]


def test_blank_lines_give_empty_lines(overfitted):
    assert overfitted.translate(["hallo", "", "  ", "welt"]) == ["HELLO", "", "", "WORLD"]
    assert overfitted.translate([]) == []


def test_an_overlong_sentence_is_translated_in_parts_but_cut_for_scoring(overfitted):
    limit = len(overfitted.tokenizer.tokenize("hallo"))
    translator = ud.Translator(overfitted.model, overfitted.tokenizer, max_source_length=limit)
    assert translator.translate(["hallo " * 300, "hallo"]) == [" ".join(["HELLO"] * 300), "HELLO"]
    with pytest.warns(UserWarning, match="1 overlong line.*256"):
        overfitted.score(["welt " * 5000, "welt"], ["WORLD"] * 2)


def test_a_model_that_writes_line_breaks_gives_one_line(tokenizer):
    model = support.small_model(tokenizer.vocabulary_size)
    table, norm = model.get_layer("embedding").embeddings, model.get_layer("decoder_norm")
    norm.set_weights([np.zeros(16), np.ones(16)])
    favoured = np.zeros(table.shape)
    favoured[[tokenizer.vocabulary.index(piece) for piece in ("<0x0A>", "<0x41>")]] = 1
    table.assign(favoured)
    texts = [h.text for h in ud.Translator(model, tokenizer).n_best(["a"], 16, beam_size=16)[0]]
    assert any(" " in text for text in texts)
    assert all(len(text.splitlines()) <= 1 for text in texts)


def test_evaluate(overfitted):
    scores = overfitted.evaluate(support.SOURCES, support.TARGETS)
    assert (scores["bleu"], scores["chrf"]) == pytest.approx((100, 100))
    with pytest.raises(ValueError, match="16 lines of sources but 15 of references"):
        overfitted.evaluate(support.SOURCES, support.TARGETS[1:])


def test_evaluate_takes_several_references_arrays_and_series(overfitted):
    halves = [["NO"] * 8 + support.TARGETS[8:], support.TARGETS[:8] + ["NO"] * 8]
    sources = pd.Series(support.SOURCES, index=range(16, 0, -1))
    assert overfitted.evaluate(sources, np.array(halves[0]))["chrf"] < 99
    for both in (halves, np.array(halves), pd.DataFrame(dict(enumerate(halves)))):
        scores = overfitted.evaluate(sources, both)
        assert scores["chrf"] == pytest.approx(100) and scores["signature"].startswith("nrefs:2")
    with pytest.raises(TypeError, match="one of its columns"):
        overfitted.translate(pd.DataFrame({"de": support.SOURCES}))


def test_saving_overwrites_only_when_asked(overfitted, untrained, run_folder, tmp_path):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    before = support.snapshot(folder)
    with pytest.raises(ValueError, match="overwrite=True"):
        untrained.save(folder)
    assert support.snapshot(folder) == before
    untrained.save(folder, overwrite=True)
    support.assert_all_close(ud.load(folder).model.get_weights(), untrained.model.get_weights(), 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", json.dumps({"format_version": 99}), "format version 99.*Upgrade"),
        ("run.json", "{", "run.json is damaged"),
        ("model.keras", "cut off", "model.keras is damaged"),
        ("tokenizer.model", None, "lacks tokenizer.model"),
        ("run.json", None, "neither a run folder"),
    ],
)
def test_a_damaged_run_folder_is_explained(run_folder, tmp_path, name, content, message):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(ud.errors.InputError, match=message):
        ud.load(folder)


def test_a_model_file_that_holds_code_is_not_loaded(run_folder, tmp_path):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)]).save(
        folder / "model.keras"
    )
    with pytest.raises(ud.errors.InputError, match=r"cannot be loaded.*[Ll]ambda"):
        ud.load(folder)


def test_the_tokenizer_must_be_the_models(tokenizer):
    with pytest.raises(ValueError, match="20 ids"):
        ud.Translator(support.small_model(20), tokenizer)
