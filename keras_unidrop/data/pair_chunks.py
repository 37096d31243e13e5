"""Passes over a corpus, many pairs at a time.

tf.data spends some microseconds on each pair that it takes out of a batch or puts into one, which
is minutes in the passes over a large corpus. So our datasets also keep a way to their chunks. Any
transformation gives a new dataset, which has none.
"""

import itertools
import marshal
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

Chunk = tuple[list[bytes], list[bytes]]  # Sources, and their targets.

_SPOOLED_PAIRS = 1024
_SAMPLED_BYTES = 4096  # Of each side.


def from_chunks(read: Callable[[], Iterable[Chunk]], count: int | None = None) -> tf.data.Dataset:
    """Returns a dataset of the pairs that each call of `read` gives, `count` if that is known."""

    def generate() -> Iterator[tuple[np.ndarray, ...]]:
        for chunk in read():
            # As objects, since a NumPy string array would pad every line to the longest.
            yield tuple(np.array(side, object) for side in chunk)

    strings = tf.TensorSpec([None], tf.string)
    pairs = tf.data.Dataset.from_generator(generate, output_signature=(strings, strings)).unbatch()
    if count is not None:
        pairs = pairs.apply(tf.data.experimental.assert_cardinality(count))
    return with_chunks(pairs, read)


def with_chunks(pairs: tf.data.Dataset, read: Callable[[], Iterable[Chunk]]) -> tf.data.Dataset:
    """Notes on a dataset that `read` gives the same pairs, and returns it."""
    pairs._read_chunks = read
    return pairs


def has_chunks(dataset: tf.data.Dataset) -> bool:
    """Whether the dataset has a way to its chunks, and so holds pairs."""
    return hasattr(dataset, "_read_chunks")


def chunks_of(pairs: tf.data.Dataset, size: int) -> Iterator[Chunk]:
    """Yields what `pairs.batch(size)` holds."""
    if not has_chunks(pairs):
        for first, second in without_autotuning(pairs.batch(size)).as_numpy_iterator():
            yield first.tolist(), second.tolist()
        return
    sources: list[bytes] = []
    targets: list[bytes] = []
    for chunk in pairs._read_chunks():
        sources, targets = sources + chunk[0], targets + chunk[1]
        whole = len(sources) // size * size
        for start in range(0, whole, size):
            yield sources[start : start + size], targets[start : start + size]
        sources, targets = sources[whole:], targets[whole:]
    if sources:
        yield sources, targets


def as_tensors(chunk: Chunk) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a chunk's two sides as vectors of strings."""
    return tf.constant(chunk[0], tf.string), tf.constant(chunk[1], tf.string)


def sample_pairs(pairs: tf.data.Dataset, size: int) -> Chunk:
    """Returns at most `size` pairs from all over the corpus, which may be sorted."""
    # Each pair draws a number, and those with the lowest are the sample.
    generator, draws, limit = np.random.default_rng(0), np.zeros(0), 1.0
    kept: list[list[bytes]] = [[], []]

    def lowest() -> tuple[np.ndarray, list[list[bytes]]]:
        places = np.argsort(draws)[:size]
        return draws[places], [np.array(side, object)[places].tolist() for side in kept]

    for sides in chunks_of(pairs, max(size // 4, 4096)):
        new = generator.random(len(sides[0]))
        may_stay = new < limit
        draws = np.concatenate([draws, new[may_stay]])
        for own, side in zip(kept, sides, strict=True):
            own += (text[:_SAMPLED_BYTES] for text in itertools.compress(side, may_stay.tolist()))
        if len(draws) > 2 * size:
            draws, kept = lowest()
            limit = draws[-1]
    sources, targets = lowest()[1]
    return sources, targets


def spooled(pairs: tf.data.Dataset) -> tf.data.Dataset:
    """Reads the pairs once, into a temporary file that is far quicker to read again."""
    file, reading = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
    places, count = [], 0
    for chunk in chunks_of(pairs, _SPOOLED_PAIRS):
        places.append((file.tell(), file.write(marshal.dumps(chunk))))
        count += len(chunk[0])

    def read() -> Iterator[Chunk]:
        for start, size in places:
            with reading:  # Several passes may be under way.
                file.seek(start)
                content = file.read(size)
            yield marshal.loads(content)

    weakref.finalize(read, file.close)
    return from_chunks(read, count)


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the dataset with autotuning off.

    Our pipelines have nothing to tune. When the cores are busy, the tuner's thread can miss that
    its iterator has ended, and TensorFlow then waits up to a minute for it to wake.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
