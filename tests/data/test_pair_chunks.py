import itertools
import threading

import numpy as np
import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.pair_chunks import chunks_of, from_chunks, has_chunks, sample_pairs, spooled
from keras_unidrop.utils import machine


def numbered(sizes):
    numbers = itertools.count()
    sources = [[b"%d\0\xff\0" % next(numbers) for _ in range(size)] for size in sizes]
    return from_chunks(lambda: ((side, [b"to " + s for s in side]) for side in sources), sum(sizes))


def by_tf_data(pairs, size):
    return [(s.tolist(), t.tolist()) for s, t in pairs.batch(size).as_numpy_iterator()]


@settings(max_examples=15)
@given(st.lists(st.integers(1, 700), max_size=4), st.integers(20, 1500))
def test_the_chunks_are_the_datasets_batches(sizes, size):
    pairs = numbered(sizes)
    expected, copy = by_tf_data(pairs, size), spooled(pairs)
    assert list(chunks_of(pairs, size)) == list(chunks_of(copy, size)) == expected
    assert by_tf_data(copy, size) == expected


def test_a_transformed_dataset_is_read_as_transformed():
    swapped = numbered([3]).map(lambda source, target: (target, source))
    assert next(chunks_of(swapped, 5))[0][0].startswith(b"to ")


def test_the_chunks_of_a_training_set_lack_what_was_held_out():
    train, _ = ud.data.hold_out(support.pairs(), count=2)
    assert has_chunks(train)
    assert list(chunks_of(train, 3)) == by_tf_data(train, 3)


def test_a_spool_serves_passes_that_overlap():
    pairs = spooled(numbered([3000]))
    both = list(zip(chunks_of(pairs, 500), chunks_of(pairs, 500), strict=True))
    assert both == [(chunk, chunk) for chunk in by_tf_data(pairs, 500)]


def test_threads_keep_the_order_and_read_little_ahead(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: [0, 1])
    second_is_done, items = threading.Event(), itertools.count()

    def inverse(item):
        assert item != 0 or second_is_done.wait(30)
        second_is_done.set()
        return 6 / (3 - item)

    results = machine.map_on_threads(inverse, items)
    assert list(itertools.islice(results, 3)) == [2, 3, 6]
    assert next(items) == 5
    with pytest.raises(ZeroDivisionError):
        next(results)


@settings(max_examples=15)
@given(st.integers(0, 30_000), st.integers(1, 6000))
def test_a_sample_is_the_pairs_with_the_lowest_draws(count, size):
    sources, targets = sample_pairs(numbered([count]), size)
    lowest = np.argsort(np.random.default_rng(0).random(count))[:size]
    assert sources == [b"%d\0\xff\0" % number for number in lowest]
    assert targets == [b"to " + source for source in sources]
