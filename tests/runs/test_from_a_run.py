"""A run that starts from a trained model validates on nothing that trained that model."""

import numpy as np
import pytest
import support
import tiny_models
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.holdout import SeenTexts, text_key
from keras_unidrop.data.stratified import choose_held_out, example_fingerprints

ROWS = [(f"text number {i}", "abc"[i % 3]) for i in range(360)]


def held_out(kind, rows, **settings):
    data = {"data.train" if kind == "classifier" else "data.pairs": rows}
    found = support.task(kind, data, settings).validation_rows()
    return {text_key(text if isinstance(text, str) else text[0]) for text, _ in found}


def texts(rows):
    return {text for text, _ in rows}


@pytest.mark.parametrize("kind", ["classifier", "translator"])
def test_added_rows_and_the_earlier_validation_rows_validate(kind, tmp_path, eager, caplog):
    def train(name, rows, **keywords):
        if kind == "translator":
            return ud.train(tmp_path / name, pairs=rows, steps=1, **support.SMALL, **keywords)
        return ud.train_classifier(
            tmp_path / name, train=rows, steps=1, **support.SMALL_ENCODER, **keywords
        )

    train("first", ROWS[:300], verbose=False)
    first = held_out(kind, ROWS[:300])
    # The file has since been sorted, and put into capitals.
    grown = sorted((text.upper(), label) for text, label in ROWS[:330])
    second = held_out(kind, grown, start_from=tmp_path / "first")
    assert first < second and second - first < texts(ROWS[300:330])

    # What trained the first model is remembered by the second, and by a copy of that.
    new_only = ROWS[300:360]
    train("second", new_only, start_from=tmp_path / "first", verbose=False).save(tmp_path / "copy")
    third = held_out(kind, ROWS, start_from=tmp_path / "copy")
    assert third <= first | held_out(kind, new_only, start_from=tmp_path / "first")

    learnt = [row for row in ROWS[:300] if row[0] not in first]
    with pytest.raises(ud.errors.InputError, match="The model has trained on"):
        held_out(kind, learnt, start_from=tmp_path / "first")
    valid = {"data.valid" if kind == "classifier" else "data.valid_pairs": learnt[:9]}
    data = {"data.train" if kind == "classifier" else "data.pairs": learnt}
    support.task(kind, data, valid, {"start_from": tmp_path / "first"}).seen_texts()
    assert "has trained on 9 of the 9 validation texts" in caplog.text


def test_a_model_with_no_record_gets_a_warning(run_folder, caplog):
    held_out("translator", ROWS, start_from=run_folder)
    assert "no full record of the texts that trained it" in caplog.text
    settings = {"data.pairs": ROWS, "start_from": run_folder}
    assert not support.task("translator", settings).seen_texts().is_complete


def test_a_head_that_learnt_the_held_out_rows_is_fitted_anew(tmp_path, eager):
    encoder = tiny_models.bert(tmp_path / "bert")
    ud.train_classifier(tmp_path / "run", train=ROWS[:300], pretrained=encoder, steps=1)
    settings = {"data.train": ROWS, "start_from": tmp_path / "run"}
    assert support.task("classifier", settings).recipe["training.fit_head"]
    kept_head = held_out("classifier", ROWS, **settings, **{"training.fit_head": False})
    assert kept_head < texts(ROWS[300:])


@given(st.integers(0, 1000), st.booleans())
def test_no_held_out_example_shares_a_text_with_one_that_trained(seed, pairs):
    numbers = np.random.default_rng(seed).integers(0, 2000, (400, 1 + pairs))
    rows = [(tuple(f"text {n}" for n in own), "ab"[own[0] % 2]) for own in numbers]
    was_held = choose_held_out(rows[:300], seed=seed)
    found = example_fingerprints(rows[:300])
    seen = SeenTexts().after_training(found[~was_held], found[was_held])
    is_held = choose_held_out(rows, seed=seed, seen=seen)
    assert not {*numbers[:300][~was_held].ravel()} & {*numbers[is_held].ravel()}
    assert 25 <= is_held.sum() <= 50
