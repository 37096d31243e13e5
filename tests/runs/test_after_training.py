"""The steps after training never strand a model, and the last score says whose it is."""

import logging
import random

import pytest
import support

import keras_unidrop as ud
from keras_unidrop.models import ngram_fitting

DRAW = random.Random(0)
# The label is the first word, which the n-grams learn and three updates do not.
ROWS = [(f"{word} {DRAW.random():.5f}", word) for word in ("red", "green", "blue") * 50]


def train(folder, **keywords):
    return ud.train_classifier(
        folder, **{"train": ROWS, "steps": 3, **support.SMALL_ENCODER, **keywords}
    )


@pytest.mark.parametrize("several", [False, True])
def test_the_last_score_is_the_stored_models(several, tmp_path, eager, caplog):
    rows = [(text, [label, "any"] if several else label) for text, label in ROWS]
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        train(tmp_path, train=rows[30:], valid=rows[:30])
    name = "micro_f1" if several else "accuracy"
    *_, trained, final = support.metrics(tmp_path)
    actual = ud.load(tmp_path).evaluate(rows[:30])[name]
    assert final["final"] and final["stored_model"]
    assert trained[f"val_{name}"] < final[f"val_{name}"] == pytest.approx(actual)
    assert f"val_{name} {actual:.3f}" in caplog.messages[-1]


def test_a_model_that_has_learnt_the_held_out_examples_says_so(tmp_path, eager, caplog):
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        train(tmp_path)
    final = support.metrics(tmp_path)[-1]
    assert not final["stored_model"] and "learnt the held-out examples" in final["note"]
    assert final["note"] in caplog.messages[-1]


def test_a_translators_last_score_is_that_of_the_weights_that_were_chosen(tmp_path, eager):
    settings = {"steps": 6, "validate_every": 1, "peak_rate": 1.0, "schedule": "inverse_sqrt"}
    pairs = {"pairs": support.PAIRS[4:], "valid_pairs": support.PAIRS[:4]}
    translator = ud.train(tmp_path, **pairs, **support.SMALL, **settings, verbose=False)
    *_, last, final = support.metrics(tmp_path)
    valid = ud.data.translation_dataset(support.PAIRS[:4], translator.tokenizer, shuffle=False)
    translator.model.compile()
    assert last["val_loss"] > final["val_loss"]
    assert final["val_loss"] == pytest.approx(translator.model.evaluate(valid, verbose=0), rel=1e-4)


@pytest.mark.parametrize("failure", [MemoryError, SystemExit])
def test_a_step_that_fails_or_is_killed_leaves_the_trained_model(
    failure, tmp_path, eager, monkeypatch, caplog
):
    def fail(*_):
        raise failure("no memory")

    monkeypatch.setattr(ngram_fitting, "fit_ngram_scores", fail)
    if failure is SystemExit:
        with pytest.raises(SystemExit):
            train(tmp_path, verbose=False)
    else:
        train(tmp_path, verbose=False)
        assert "failed, and is left out (MemoryError: no memory)" in caplog.text
    left = ud.load(tmp_path).model.get_weights()
    assert support.metrics(tmp_path)[-1]["stored_model"]
    support.assert_all_close(train(tmp_path, ngrams=False).model.get_weights(), left, 0)


def test_with_thousands_of_classes_no_linear_model_is_fitted():
    def blends(classes):
        rows = [(f"text {i}", f"class {i % classes}") for i in range(2 * classes)]
        return support.task("classifier", {"data.train": rows}).recipe["training.ngrams"]

    assert blends(2000) and not blends(2001)
