import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_unidrop.data import word_dropout


def repeated(element, count):
    return tf.data.Dataset.from_tensors(element).repeat(count)


def listed(dataset):
    return [element.tolist() for element in dataset.as_numpy_iterator()]


def test_a_tenth_of_the_tokens_go_and_half_the_sequences_stay_whole():
    ids = [2, *range(10, 60), 3]
    noisy = listed(repeated(ids, 1500).apply(word_dropout(0.5, 0.2, seed=1)))
    assert 1 - np.mean([len(row) - 2 for row in noisy]) / 50 == pytest.approx(0.1, abs=0.01)
    assert np.mean([row == ids for row in noisy]) == pytest.approx(0.5, abs=0.05)


def test_the_only_ordinary_token_survives():
    assert listed(repeated([2, 7, 3], 200).apply(word_dropout(0, 0.99))) == [[2, 7, 3]] * 200


def test_each_epoch_has_new_noise_after_a_cache_and_a_seed_repeats_them():
    def two_epochs(seed):
        noisy = repeated(list(range(4, 40)), 20).cache().apply(word_dropout(seed=seed))
        return listed(noisy), listed(noisy)

    first, second = two_epochs(1)
    assert first != second
    assert two_epochs(1) == (first, second)
    assert two_epochs(2)[0] not in (first, second)
    twice = listed(repeated(list(range(4, 40)), 20).apply(word_dropout(seed=1)).repeat(2))
    assert twice[:20] != twice[20:]


@settings(max_examples=12)
@given(st.lists(st.integers(0, 9), max_size=12), st.floats(0, 0.99))
def test_what_stays_is_a_subsequence_with_every_special_id(ids, rate):
    dataset = repeated(tf.constant(ids, tf.int64), 10).apply(word_dropout(0, rate, seed=1))
    for row in listed(dataset):
        remaining = iter(ids)
        assert all(token in remaining for token in row)
        assert [t for t in row if t in (0, 2, 3)] == [t for t in ids if t in (0, 2, 3)]
        assert bool(set(row) - {0, 2, 3}) == bool(set(ids) - {0, 2, 3})


def test_strings_and_sentences():
    drop = word_dropout(0, 0.99, protected_tokens=["[CLS]"], seed=1)
    vectors = listed(repeated(["[CLS]", "a", "b", "c"], 30).apply(drop))
    assert {row[0] for row in vectors} == {b"[CLS]"}
    assert {row[1] for row in vectors} == {b"a", b"b", b"c"}
    sentences = set(repeated("[CLS] a  b", 30).apply(drop).as_numpy_iterator())
    assert {b"[CLS] a", b"[CLS] b"} <= sentences <= {b"[CLS] a", b"[CLS] b", b"[CLS] a b"}


@pytest.mark.parametrize("starts", [[5], [5, *range(100, 130)]])
def test_whole_words_go_together(starts):
    drop = word_dropout(0, 0.5, word_start_ids=starts, seed=1)
    rows = listed(repeated([2, *[5, 6, 999] * 6, 3], 50).apply(drop))
    assert all(row == [2, *[5, 6, 999] * (len(row) // 3), 3] for row in rows)
    assert len(set(map(len, rows))) > 2


def test_batches_are_dropped_from_row_by_row():
    drop = word_dropout(0, 0.999, seed=1)
    (padded,) = listed(repeated([[7, 7, 7, 3], [8, 3, 0, 0]], 1).apply(drop))
    assert padded == [[7, 3, 0, 0], [8, 3, 0, 0]]
    (ragged,) = repeated(tf.ragged.constant([[7, 7, 7], [], [8, 8]]), 1).apply(drop)
    assert ragged.to_list() == [[7], [], [8]]


def test_only_the_named_fields_change_each_with_its_own_noise():
    ids = list(range(4, 44))
    drop = word_dropout(0, 0.5, fields=[(0, "a"), (0, "b")], aligned=[], seed=1)
    inputs, labels = (
        repeated(({"a": ids, "b": ids, "c": ids}, ids), 1).apply(drop).get_single_element()
    )
    assert inputs["c"].numpy().tolist() == labels.numpy().tolist() == ids
    assert len({str(ids), *(str(inputs[name].numpy().tolist()) for name in "ab")}) == 3


@pytest.mark.parametrize("fields", [None, "txet"])
def test_a_structure_needs_its_field_named(fields):
    with pytest.raises(ValueError, match=r"`fields` must name one of \['text'\]"):
        repeated({"text": [5]}, 1).apply(word_dropout(fields=fields))


def test_it_is_made_of_graph_operations():
    noisy = repeated([5, 6], 1).apply(word_dropout())
    graph = tf.raw_ops.DatasetToGraph(input_dataset=tf.data.experimental.to_variant(noisy)).numpy()
    assert b"StatelessRandomUniform" in graph
    assert b"PyFunc" not in graph
