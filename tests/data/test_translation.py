import collections
import logging
import tracemalloc

import numpy as np
import pytest
import support
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data import translation_dataset
from keras_unidrop.data.batching import packing

WORDS = " ".join(support.SOURCES).split()


def corpus(count, longest=10):
    generator = np.random.default_rng(0)

    def sentence():
        return " ".join(generator.choice(WORDS, generator.integers(1, longest)))

    return [(sentence(), sentence()) for _ in range(count)]


def sentences(dataset):
    """Unpacks batches into (source ids, label ids), and checks the decoder's input on the way."""
    found = []
    for inputs, labels in dataset.as_numpy_iterator():
        segments = {
            side: inputs.get(f"{side}_segments", np.sign(inputs[side]))
            for side in ("source", "target")
        }
        np.testing.assert_array_equal(segments["source"].max(1), segments["target"].max(1))
        np.testing.assert_array_equal(segments["target"] > 0, labels > 0)
        for row, count in enumerate(segments["target"].max(1)):
            for number in range(1, count + 1):
                source = inputs["source"][row][segments["source"][row] == number].tolist()
                place = segments["target"][row] == number
                label = labels[row][place].tolist()
                assert inputs["target"][row][place].tolist() == [2, *label[:-1]]
                assert source[-1] == label[-1] == 3
                found.append((tuple(source[:-1]), tuple(label[:-1])))
    return found


def encoded(tokenizer, items):
    sides = (
        map(tuple, tokenizer.tokenize(list(side)).to_list()) for side in zip(*items, strict=True)
    )
    return collections.Counter(zip(*sides, strict=True))


def as_bytes(dataset):
    return [b"".join(a.tobytes() for a in tf.nest.flatten(b)) for b in dataset.as_numpy_iterator()]


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("count", [1, 700])
def test_each_pair_comes_once_in_each_epoch(tokenizer, pack, count):
    items = corpus(count)
    dataset = translation_dataset(support.pairs(items), tokenizer, batch_tokens=512, pack=pack)
    first, second = sentences(dataset), sentences(dataset)
    assert collections.Counter(first) == collections.Counter(second) == encoded(tokenizer, items)
    assert (first != second) == (count > 1)
    shapes = [tuple(labels.shape) for _, labels in dataset]
    assert len(shapes) == len(dataset)
    assert len(set(shapes)) <= (1 if pack else 3)


def test_packed_batches_have_one_full_static_shape(tokenizer):
    dataset = translation_dataset(support.pairs(corpus(2000)), tokenizer, batch_tokens=512)
    assert all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(dataset.element_spec))
    assert np.mean([labels.numpy() > 0 for _, labels in dataset]) > 0.88


def test_blank_and_overlong_pairs_are_dropped_whole_and_counted(tokenizer, caplog):
    bad = [
        ("", "NO"),
        ("nein", " \t"),
        ("nein " * 300, "NO"),
        ("nein", "NO " * 300),
        ("\x07", "NO"),
    ]
    long = [("nein " * 70, "NO")]
    with caplog.at_level(logging.WARNING):
        dataset = translation_dataset(support.pairs(bad + support.PAIRS + long), tokenizer)
    assert collections.Counter(sentences(dataset)) == encoded(tokenizer, support.PAIRS + long)
    assert "3 pairs with a blank side, and 2 with a side of more than 256" in caplog.text


def test_a_rare_outlier_does_not_set_the_row_length_unless_asked(tokenizer, caplog):
    items = support.pairs(support.PAIRS * 700 + [("nein " * 70, "NO")])
    assert translation_dataset(items, tokenizer).element_spec[0]["source"].shape[1] < 64
    assert "1 with a side of more than 64" in caplog.text
    kept = translation_dataset(items, tokenizer, max_length=256)
    assert kept.element_spec[0]["source"].shape[1] > 70


def test_word_dropout_touches_the_source_alone_and_changes_each_epoch(tokenizer):
    items = support.pairs([(" ".join(WORDS[:20]), "THE DOG")] * 600)
    dataset = translation_dataset(items, tokenizer, unidrop=ud.UniDropConfig(), shuffle=False)
    first, second = sentences(dataset), sentences(dataset)
    ((source, target),) = encoded(tokenizer, [(" ".join(WORDS[:20]), "THE DOG")])
    assert {pair[1] for pair in first} == {target}
    assert np.mean([len(s) for s, _ in first]) / len(source) == pytest.approx(0.9, abs=0.015)
    assert np.mean([s == source for s, _ in first]) == pytest.approx(0.5, abs=0.07)
    assert first != second


def test_whole_words_leave_no_fragments(tokenizer):
    rates = ud.UniDropConfig(sequence_keep=0, token=0.5, whole_words=True)
    dataset = translation_dataset(support.pairs(corpus(200)), tokenizer, unidrop=rates)
    texts = tokenizer.detokenize([list(source) for source, _ in sentences(dataset)]).numpy()
    assert set(b" ".join(texts).decode().split()) == set(WORDS)


@pytest.mark.parametrize("pack", [True, False])
def test_seeking_gives_the_rest_of_the_same_stream(tokenizer, pack):
    items = support.pairs(corpus(300) * 60)  # Enough for more than one window of blocks.
    options = {"unidrop": ud.UniDropConfig(), "batch_tokens": 2048, "pack": pack}
    dataset = translation_dataset(items, tokenizer, seed=1, **options)
    epochs = [as_bytes(dataset) for _ in range(3)]
    length = len(dataset)
    assert length > 140
    for position in (1, 128, 131, length - 1, length):
        sought = dataset.seek(1, position)
        assert as_bytes(sought) == epochs[1][position:]
    assert as_bytes(sought) == epochs[2]
    assert as_bytes(translation_dataset(items, tokenizer, seed=1, **options)) == epochs[0]
    assert as_bytes(translation_dataset(items, tokenizer, seed=2, **options)) != epochs[0]


def test_seeking_reads_no_block_that_it_skips(tokenizer, tmp_path):
    items = support.pairs(corpus(300) * 60)
    dataset = translation_dataset(items, tokenizer, shuffle=False, cache_dir=tmp_path)
    last = as_bytes(dataset)[-1:]
    next(tmp_path.glob("*/0-0")).unlink()
    assert as_bytes(dataset.seek(0, len(dataset) - 1)) == last


def test_a_cache_serves_only_the_pairs_that_made_it(tokenizer, tmp_path):
    for items in (support.PAIRS, support.PAIRS[:4], support.PAIRS):
        dataset = translation_dataset(support.pairs(items), tokenizer, cache_dir=tmp_path)
        assert collections.Counter(sentences(dataset)) == encoded(tokenizer, items)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_memory_does_not_grow_with_the_corpus(tokenizer, tmp_path):
    def peak(copies):
        files = support.write_pairs(tmp_path, corpus(100, longest=3) * copies)
        pairs = ud.data.read_parallel(*files)
        tracemalloc.start()
        translation_dataset(pairs, tokenizer)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(1)
    # Two chunks of 65,536 pairs are held at once, so only a larger corpus shows growth.
    assert peak(4200) < 1.05 * peak(1400)


@given(st.lists(st.tuples(st.integers(1, 16), st.integers(1, 12)), min_size=1, max_size=60))
def test_packing_overfills_no_row_and_leaves_no_two_to_merge(lengths):
    source, target = np.array(lengths).T
    rows = packing.assign_rows(source, target, packing.Shape(4, 16, 12))
    used = np.stack([np.bincount(rows, source), np.bincount(rows, target)], 1)
    assert (used > 0).all() and (used <= [16, 12]).all()
    mergeable = (used[:, None] + used[None] <= [16, 12]).all(-1)
    assert not np.triu(mergeable, 1).any()


def test_rows_are_nearly_full():
    source, target = np.random.default_rng(1).integers(6, 30, (2, 4000))
    rows = packing.assign_rows(source, target, packing.Shape(4, 64, 64))
    assert min(source.sum(), target.sum()) / (64 * (rows.max() + 1)) > 0.96


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pairs: pairs.batch(2), "unbatched"),
        (lambda pairs: pairs.repeat(), "without end"),
        (lambda pairs: pairs.map(lambda s, t: (s, "")), "16 have a blank side"),
        (lambda pairs: pairs.apply(ud.data.word_dropout(fields=0)), "same noise"),
    ],
)
def test_unusable_pairs_are_explained(tokenizer, change, message):
    with pytest.raises(ValueError, match=message):
        translation_dataset(change(support.pairs()), tokenizer)
