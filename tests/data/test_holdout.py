import logging

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_unidrop.data.holdout import hold_out
from keras_unidrop.errors import InputError


def dataset(pairs):
    sides = tuple(tf.constant([pair[side] for pair in pairs], tf.string) for side in (0, 1))
    return tf.data.Dataset.from_tensor_slices(sides)


def listed(pairs):
    return [(source.decode(), target.decode()) for source, target in pairs.as_numpy_iterator()]


def numbered(count):
    return [(f"Satz {i}", f"sentence {i}") for i in range(count)]


@pytest.mark.parametrize(("size", "held"), [(2, 1), (19, 1), (200, 10), (25_000, 1000)])
def test_the_default_count(size, held, caplog):
    with caplog.at_level(logging.INFO):
        train, valid = hold_out(dataset(numbered(size)))
    assert (len(train), len(valid)) == (size - held, held)
    assert f"Held out {held} of {size} pairs for validation." in caplog.messages


def test_the_choice_is_fixed_by_the_seed_and_the_text():
    def held(pairs, seed):
        return listed(hold_out(dataset(pairs), 3, seed)[1])

    pairs = numbered(100)
    # Pinned, because a resumed run must hold out what its first process did.
    assert held(pairs, 0) == [pairs[i] for i in (77, 17, 7)]
    assert held(pairs[::-1], 0) == held(pairs, 0) != held(pairs, 1)


@pytest.mark.parametrize(
    "variant",
    [str.upper, lambda s: s.replace(" ", "\xa0"), lambda s: s.replace(" ", "  ") + "\u202f"],
)
def test_sources_that_differ_in_case_or_spacing_stay_on_one_side(variant):
    pairs = numbered(1000) + [(variant(source), target) for source, target in numbered(1000)]
    train, valid = ({target for _, target in listed(part)} for part in hold_out(dataset(pairs)))
    assert len(valid) == 50 and len(train) == 950 and not train & valid


def test_repeated_sources_count_once(caplog):
    with caplog.at_level(logging.INFO):
        train, valid = hold_out(dataset(numbered(40) * 10).filter(lambda *_: True))
    assert (len(train), len(valid)) == (380, 2)
    assert "left out 18 more" in caplog.text


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(
    st.lists(
        st.tuples(*[st.sampled_from(["", " ", "\u3000", "a", "a ", "A\xa0", "b", "B", "c"])] * 2)
    ),
    st.integers(),
)
def test_no_held_out_source_stays_and_no_other_pair_goes(extra, seed):
    pairs = [("a", "x"), ("b", "y"), ("c", "z"), *extra]
    train, valid = map(listed, hold_out(dataset(pairs), 2, seed))
    held = {source.strip().lower() for source, _ in valid}
    assert len(valid) == len(held) == 2
    assert all(pair in pairs and all(side.strip() for side in pair) for pair in valid)
    assert train == [pair for pair in pairs if pair[0].strip().lower() not in held]


@pytest.mark.parametrize(
    ("pairs", "count", "message"),
    [
        ([], None, "Too few pairs.* has 0"),
        ([("a", "x"), ("a", "y"), ("b", "")], None, "Too few pairs.* has 1"),
        (numbered(5), 5, "hold out 5 .* has 5"),
        (numbered(5), 0, "at least 1"),
        (numbered(5), 0.1, "whole number"),
    ],
)
def test_impossible_counts_are_refused(pairs, count, message):
    with pytest.raises(InputError, match=message):
        hold_out(dataset(pairs), count)


def test_infinite_and_batched_datasets_are_refused():
    with pytest.raises(InputError, match="finite"):
        hold_out(dataset(numbered(5)).repeat())
    with pytest.raises(InputError, match="unbatched"):
        hold_out(dataset(numbered(5)).batch(2))
