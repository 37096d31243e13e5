"""A validation set for a corpus that comes without one, and what keeps it apart from training."""

import functools
import heapq
import itertools
import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_unidrop.data.in_memory import pairs_dataset
from keras_unidrop.data.pair_chunks import Chunk, chunks_of, from_chunks, spooled
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

TextKey = Callable[[str], Hashable]  # Texts with equal keys count as the same text.

_DEFAULT_ONE_IN = 20
_DEFAULT_MAX = 1000
_BATCH = 4096
_HASH_RANGE = 2**63 - 1


def text_key(text: str) -> str:
    """Returns what is left of a text without its letter case and spacing."""
    return " ".join(text.casefold().split())


def fingerprints(keys: Iterable[str]) -> np.ndarray:
    """Returns a 64-bit hash of each text key. Run folders store them."""
    return tf.strings.to_hash_bucket_fast(tf.constant([*keys], tf.string), _HASH_RANGE).numpy()


def source_fingerprints(pairs: tf.data.Dataset) -> np.ndarray:
    """Returns the `fingerprints` of a corpus's sources."""
    chunks = (fingerprints(_keys(sources, text_key)) for sources, _ in chunks_of(pairs, _BATCH))
    return np.concatenate([np.zeros(0, "int64"), *chunks])


class SeenTexts(NamedTuple):
    """What a model has met, so that a run that starts from it validates on nothing that it learnt.

    Attributes:
        trained: The sorted `fingerprints` of what it, or a model that it started from, trained on.
        held_out: Those of its validation data.
        head_learnt_held_out: Whether a classifier's head was in the end fitted to that too.
        is_complete: False if it goes back to a model that had no such record.
    """

    trained: np.ndarray = np.zeros(0, "int64")
    held_out: np.ndarray = np.zeros(0, "int64")
    head_learnt_held_out: bool = False
    is_complete: bool = True

    def find(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns for each fingerprint whether it was trained on, and whether it was held out."""
        was_trained, was_held = (
            np.searchsorted(known, found, "left") != np.searchsorted(known, found, "right")
            for known in (self.trained, self.held_out)
        )
        return was_trained, was_held & ~was_trained

    def after_training(self, train: np.ndarray, valid: np.ndarray) -> "SeenTexts":
        """Returns what the model has met after a further run on these fingerprints."""
        trained = _distinct(np.concatenate([self.trained, train]))
        return SeenTexts(trained, _distinct(valid), False, self.is_complete)


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """Works as `np.unique`, which since NumPy 2.3 takes ten times as long on hashes."""
    ordered = np.sort(numbers)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def hold_out(
    pairs: Any, count: int | None = None, seed: int = 0
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Splits sentence pairs into a training and a validation set that share no source.

    Sources that differ only in letter case or spacing count as one. Those with the smallest seeded
    hashes are held out, so the choice depends on neither the process nor the order of the pairs.
    Each gives one validation pair, which has no blank side; further pairs with that source are in
    neither set. `pairs` is read twice now, and again on each pass over the training set.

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
    return split_pairs(pairs, count, seed, spool=False)


def split_pairs(
    pairs: tf.data.Dataset,
    count: int | None = None,
    seed: int = 0,
    key: TextKey = text_key,
    seen: SeenTexts | None = None,
    spool: bool = True,
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Works as `hold_out`. What an earlier run has `seen` stays on the side where it was.

    With `spool`, the training pairs go into a temporary file, and `pairs` is not read again.
    """
    # This many sources are enough to settle the count and to see that one is left to train on.
    sample = _sample(pairs, _DEFAULT_ONE_IN * (_DEFAULT_MAX + (count or 0)), seed, seen)
    new, held = _by_source(sample.new, key), _by_source(sample.held_before, key)
    count = count or max(0 if held else 1, len(new) // _DEFAULT_ONE_IN)
    held |= dict(itertools.islice(new.items(), count))
    if sample.trained_before and not held:
        raise InputError(
            "The model has trained on all of these sources, so none can be held out to validate "
            "it. Add new pairs, or give validation files."
        )
    if len(new) <= count and not sample.trained_before:
        raise InputError(
            f"Too few pairs to hold out {count} for validation: that needs {count + 1} different "
            f"sources with a translation, and the data has {len(new)}. Add pairs, hold out fewer, "
            "or give validation files."
        )
    read = functools.partial(_without, pairs, set(held), key)
    if spool:
        train = spooled(from_chunks(read))
    else:
        train = from_chunks(read, sum(len(sources) for sources, _ in read()))
    repeats = sample.corpus_size - len(held) - len(train)
    logger.info(
        "Held out %d of %d pairs for validation%s.",
        len(held),
        sample.corpus_size,
        f", and left out {repeats} more that repeat their sources" if repeats else "",
    )
    table = np.array([*held.values()], dtype=object)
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


_Pairs = dict[int, tuple[bytes, bytes]]  # By the seeded hash of the source.


class _Sample(NamedTuple):
    new: _Pairs
    held_before: _Pairs
    trained_before: int
    corpus_size: int


def _sample(pairs: tf.data.Dataset, size: int, seed: int, seen: SeenTexts | None) -> _Sample:
    """Keeps one usable pair for each of the `size` smallest hashes of the new sources."""
    new: _Pairs = {}
    held_before: _Pairs = {}
    largest_first: list[int] = []  # A heap of the negated hashes.
    corpus_size = trained_before = 0
    for sources, targets in chunks_of(pairs, _BATCH):
        stripped = tf.strings.strip(tf.constant(sources))
        hashes = tf.strings.to_hash_bucket_strong(stripped, _HASH_RANGE, [seed % _HASH_RANGE, 0])
        was_trained = was_held = np.zeros(len(sources), bool)
        if seen is not None:
            was_trained, was_held = seen.find(fingerprints(_keys(sources, text_key)))
        corpus_size += len(sources)
        trained_before += int(was_trained.sum())
        rows = zip(hashes.numpy().tolist(), was_held.tolist(), sources, targets, strict=True)
        for number, is_held, source, target in itertools.compress(rows, ~was_trained):
            too_large = not is_held and len(new) == size and number > -largest_first[0]
            if too_large or _is_blank(source) or _is_blank(target):
                continue
            kept = held_before if is_held else new
            if not is_held and number not in new:
                heapq.heappush(largest_first, -number)
            # The smaller of two translations is the same one in any order of the corpus.
            kept[number] = min(kept.get(number, (source, target)), (source, target))
            if len(new) > size:
                del new[-heapq.heappop(largest_first)]
    return _Sample(new, held_before, trained_before, corpus_size)


def _by_source(pairs: _Pairs, key: TextKey) -> dict[Hashable, tuple[bytes, bytes]]:
    """Returns the first pair of each source, in the order of the hashes."""
    ordered = [pairs[number] for number in sorted(pairs)]
    first: dict[Hashable, tuple[bytes, bytes]] = {}
    for name, pair in zip(_keys([source for source, _ in ordered], key), ordered, strict=True):
        first.setdefault(name, pair)
    return first


def _keys(texts: list[bytes], key: Callable[[str], Any]) -> list:
    return [key(text.decode(errors="replace")) for text in texts]


def _is_blank(text: bytes) -> bool:
    return not text.decode(errors="replace").strip()


def _without(pairs: tf.data.Dataset, held: set[Hashable], key: TextKey) -> Iterator[Chunk]:
    """Yields the pairs whose source has none of these keys."""
    for sources, targets in chunks_of(pairs, _BATCH):
        stays = [name not in held for name in _keys(sources, key)]
        yield [*itertools.compress(sources, stays)], [*itertools.compress(targets, stays)]
