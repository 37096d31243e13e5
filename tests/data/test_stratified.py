import collections
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.examples import as_list, as_weighted
from keras_unidrop.data.stratified import choose_held_out


def texts_of(rows, chosen):
    return {
        t.lower().strip() for (texts, _), c in zip(rows, chosen, strict=True) if c for t in texts
    }


@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_no_text_is_on_both_sides_and_each_label_stays_in_training(seed, pairs, multi_label):
    draw = random.Random(seed)
    rows = []
    for _ in range(300):
        first = draw.choice([str.upper, str.lower, " {}".format])(f"text {draw.randrange(150)}")
        names = [f"c{int(draw.expovariate(0.5))}" for _ in range(draw.randrange(3))]
        texts = (first, f"second {draw.randrange(3000)}") if pairs else (first,)
        rows.append((texts, tuple(sorted(set(names))) if multi_label else [*names, "c0"][0]))
    held = choose_held_out(rows, seed=seed)
    assert not texts_of(rows, held) & texts_of(rows, ~held)
    assert 22 <= held.sum() <= 38
    kept = [row for row, is_held in zip(rows, held, strict=True) if not is_held]
    assert ud.data.label_names(kept) == ud.data.label_names(rows)


def test_without_repeats_it_is_the_split_by_rows():
    rows = [((f"text {i}",), str(i % 7 % 3)) for i in range(200)]
    held = choose_held_out(rows)
    assert (held == choose_held_out(rows, key=lambda text: object())).all()
    counts = collections.Counter(label for (_, label), h in zip(rows, held, strict=True) if h)
    assert counts == {"0": 9, "1": 5, "2": 6}


def test_a_text_that_is_most_of_the_data_is_not_held_out():
    rows = [(("ok",), "a")] * 300 + [((f"text {i}",), "ab"[i % 2]) for i in range(100)]
    for seed in range(5):
        assert not choose_held_out(rows, seed=seed)[:300].any()


def test_pairs_that_are_all_linked_keep_each_question_on_one_side():
    rows = [((f"topic {i // 20}", f"q{i % 20}"), "ab"[i % 3 % 2]) for i in range(100)] * 2
    held = choose_held_out(rows)
    questions = np.array([question for (_, question), _ in rows])
    assert held.sum() == 20 and not {*questions[held]} & {*questions[~held]}


def test_one_repeated_text_cannot_be_split():
    with pytest.raises(ValueError, match="too few different texts"):
        ud.data.stratified_split([("same", "a"), ("same", "b")] * 20)


def test_weights_stay_with_their_examples():
    parts = ud.data.stratified_split([(str(i), "ab"[i % 2], float(i)) for i in range(40)])
    for rows, weights in map(as_weighted, parts):
        assert np.array_equal([float(text) for (text,), _ in rows], weights)
    assert [len(as_list(part)) for part in parts] == [36, 4]
