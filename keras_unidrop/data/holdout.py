"""A validation set for a corpus that comes without one."""

import dataclasses
import heapq
import itertools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.in_memory import pairs_dataset
from keras_unidrop.data.pair_chunks import Chunk, chunks_of, with_chunks
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_DEFAULT_ONE_IN = 20
_DEFAULT_MAX = 1000
_BATCH = 4096
_HASH_RANGE = 2**63 - 1


@dataclasses.dataclass(frozen=True)
class _Sample:
    pairs: dict[int, tuple[bytes, bytes]]  # By the hash of the source.
    corpus_size: int


def hold_out(
    pairs: Any, count: int | None = None, seed: int = 0
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Splits sentence pairs into a training and a validation set that share no source.

    The sources with the smallest seeded hashes are held out, so the choice depends on neither
    the process nor the order of the pairs. Each gives one validation pair, which has no blank
    side; further pairs with that source are in neither set. `pairs` is read twice now, and again
    on each pass over the training set.

    Args:
        pairs: A finite dataset of (source, target) scalar strings, or a list, an array or a
            DataFrame of pairs.
        count: How many pairs to hold out. The default is 5% of the distinct sources, at least 1
            and at most 1,000.
        seed: Another seed holds out other pairs.

    Returns:
        The training pairs, in their order, and the validation pairs. Both know their cardinality.

    Raises:
        InputError: If `pairs` is infinite or too small to leave a pair for training, or if
            `count` is not positive.
    """
    pairs = pairs_dataset(pairs)
    _check_arguments(pairs, count)
    # This many sources are enough to settle the count and to see that one is left to train on.
    sample = _sample(pairs, count + 1 if count else _DEFAULT_MAX * _DEFAULT_ONE_IN, seed)
    sources = len(sample.pairs)
    count = count or max(1, sources // _DEFAULT_ONE_IN)
    if sources <= count:
        raise InputError(
            f"Too few pairs to hold out {count} for validation: that needs {count + 1} different "
            f"sources with a translation, and the data has {sources}. Add pairs, hold out fewer, "
            "or give validation files."
        )
    held = sorted(sample.pairs)[:count]
    train = _without(pairs, held, seed)
    repeats = sample.corpus_size - count - len(train)
    logger.info(
        "Held out %d of %d pairs for validation%s.",
        count,
        sample.corpus_size,
        f", and left out {repeats} more that repeat their sources" if repeats else "",
    )
    table = np.array([sample.pairs[key] for key in held], dtype=object)
    return train, tf.data.Dataset.from_tensor_slices((table[:, 0], table[:, 1]))


def _check_arguments(pairs: tf.data.Dataset, count: int | None) -> None:
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise InputError(f"count must be a whole number of at least 1. Received: {count!r}")
    if pairs.element_spec != (tf.TensorSpec([], tf.string),) * 2:
        raise InputError(
            "hold_out needs unbatched (source, target) strings. "
            f"Received elements of: {pairs.element_spec}"
        )
    if pairs.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("hold_out needs a finite dataset. Call it before repeat().")


def _hash(sources: tf.Tensor, seed: int) -> tf.Tensor:
    key = [seed % _HASH_RANGE, 0]
    return tf.strings.to_hash_bucket_strong(tf.strings.strip(sources), _HASH_RANGE, key)


def _sample(pairs: tf.data.Dataset, size: int, seed: int) -> _Sample:
    """Keeps one usable pair for each of the `size` smallest source hashes."""
    kept: dict[int, tuple[bytes, bytes]] = {}
    largest_first: list[int] = []  # A heap of the negated hashes.
    corpus_size = 0
    for sources, targets in chunks_of(pairs, _BATCH):
        keys = _hash(tf.constant(sources), seed).numpy().tolist()
        corpus_size += len(keys)
        for key, source, target in zip(keys, sources, targets, strict=True):
            too_large = len(kept) == size and key > -largest_first[0]
            if too_large or _is_blank(source) or _is_blank(target):
                continue
            if key in kept:
                kept[key] = min(kept[key], (source, target))  # The same pair in any order.
                continue
            kept[key] = source, target
            heapq.heappush(largest_first, -key)
            if len(kept) > size:
                del kept[-heapq.heappop(largest_first)]
    return _Sample(kept, corpus_size)


def _is_blank(text: bytes) -> bool:
    return not text.decode(errors="replace").strip()


def _without(pairs: tf.data.Dataset, sorted_keys: list[int], seed: int) -> tf.data.Dataset:
    """Returns the pairs whose source has none of these hashes."""

    def stays(sources: tf.Tensor) -> tf.Tensor:
        held, keys = tf.constant(sorted_keys, tf.int64), _hash(sources, seed)
        return tf.searchsorted(held, keys, "left") == tf.searchsorted(held, keys, "right")

    def keep(sources: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        chosen = stays(sources)
        return tf.boolean_mask(sources, chosen), tf.boolean_mask(targets, chosen)

    def read() -> Iterator[Chunk]:
        for sources, targets in chunks_of(pairs, _BATCH):
            chosen = stays(tf.constant(sources)).numpy().tolist()
            yield [*itertools.compress(sources, chosen)], [*itertools.compress(targets, chosen)]

    size = sum(len(sources) for sources, _ in read())
    kept = pairs.batch(_BATCH).map(keep).unbatch()
    return with_chunks(kept.apply(tf.data.experimental.assert_cardinality(size)), read)
