"""A corpus's folder as a dataset that can seek, with a new order and new noise in each pass."""

import atexit
import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data.batching.row_store import Bucket, Corpus
from keras_unidrop.data.dropout import TokenDropper
from keras_unidrop.data.pair_chunks import without_autotuning
from keras_unidrop.data.subword_dropout import SubwordSplitter
from keras_unidrop.dropout import dataset_marks
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike, atomically
from keras_unidrop.version import __version__

# (a batch's sources, its targets, a seed for its noise) -> (inputs, labels)
MakeElement = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tuple]

# So many blocks, from anywhere in the corpus, are in memory at once and have their rows mixed.
_WINDOW_BLOCKS = 32

fold_in = tf.random.experimental.stateless_fold_in


def check_clean(name: str, dataset: tf.data.Dataset) -> None:
    """Refuses text that has lost words already."""
    if dataset_marks.has_word_dropout(dataset):
        raise InputError(
            f"`{name}` went through word_dropout, but they are read only once, so every epoch "
            f"would get the same noise. Pass the clean {name}, and the rates as `unidrop`."
        )


def corpus_folder(
    cache_dir: PathLike | None, identify: Callable[[], tuple], write: Callable[[Path], None]
) -> Path:
    """Returns a folder that `write` has filled, now or for an earlier call of that identity."""
    if cache_dir is None:
        folder = Path(tempfile.mkdtemp(prefix="keras-unidrop-"), "corpus")
        atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    else:
        folder = Path(cache_dir).resolve() / _cache_key(__version__, *identify())
    if not folder.exists():
        with atomically(folder) as partial:
            write(partial)
    return folder


class Pipeline:
    """Reads a corpus. `make_element` applies `dropper` and `splitter`, if there are any."""

    def __init__(
        self,
        folder: Path,
        make_element: MakeElement,
        dropper: TokenDropper | None,
        splitter: SubwordSplitter | None,
        shuffle: bool,
        seed: int,
    ) -> None:
        self.corpus = Corpus.open(folder)
        self._folder = folder
        self._make_element = make_element
        self._dropper = dropper
        self._splitter = splitter
        self._shuffle = shuffle
        self._seed = seed
        self._length = sum(bucket.batches for bucket in self.corpus.buckets)

    def seek(self, epoch: int = 0, position: int = 0) -> tf.data.Dataset:
        """Returns the dataset from a batch of an epoch on. Later passes are the later epochs."""
        checks.check_integer("epoch", epoch, minimum=0)
        checks.check_integer("position", position, minimum=0, maximum=self._length)
        # An iterator is a counter in the graph that, unlike a variable, no strategy mirrors.
        epochs = iter(without_autotuning(tf.data.Dataset.counter(epoch)))

        def next_pass(_: tf.Tensor) -> tf.data.Dataset:
            current = epochs.get_next()
            return self._epoch(current, tf.cast(current == epoch, tf.int64) * position)

        dataset = tf.data.Dataset.from_tensors(0).flat_map(next_pass)
        if position == 0:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(self._length))
        dataset = without_autotuning(dataset.prefetch(4))
        if self._dropper is not None:
            dataset = dataset_marks.mark_word_dropout(dataset)
        if self._splitter is not None:
            dataset = dataset_marks.mark_subword_dropout(dataset)
        dataset.seek = self.seek
        if epoch == position == 0:
            dataset.fingerprint = self._fingerprint()
        return dataset

    def _fingerprint(self) -> dict[str, Any]:
        """Returns all that decides the batches. Checkpoints store it, so keys are never renamed."""
        return {
            "corpus": self.corpus.checksum,
            "word_dropout": self._dropper and self._dropper.fingerprint(),
            "subword_dropout": self._splitter and self._splitter.rate,
            "shuffle": self._shuffle,
            "seed": self._seed,
        }

    def _epoch(self, epoch: tf.Tensor, position: tf.Tensor) -> tf.data.Dataset:
        seed = tf.stack([tf.constant(self._seed, tf.int64), epoch])
        order_seed = fold_in(seed, 0) if self._shuffle else None
        noise_seed = fold_in(seed, 1)
        batches = _read_epoch(self._folder, self.corpus.buckets, order_seed, position)
        return batches.enumerate(position).map(
            lambda index, sides: self._make_element(sides[0], sides[1], fold_in(noise_seed, index))
        )


def _cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _read_epoch(
    folder: Path, buckets: list[Bucket], seed: tf.Tensor | None, position: tf.Tensor
) -> tf.data.Dataset:
    """Returns the `(source, target)` batches from `position` on. No seed means no shuffling."""
    if len(buckets) == 1:
        return _read_bucket(folder, buckets[0], seed, position)
    turns = tf.repeat(tf.range(len(buckets), dtype=tf.int64), [b.batches for b in buckets])
    turns = _shuffled(turns, seed, 0)
    streams = [
        _read_bucket(
            folder,
            bucket,
            None if seed is None else fold_in(seed, 1 + index),
            tf.math.count_nonzero(turns[:position] == index),
        ).map(_forget_shape)
        for index, bucket in enumerate(buckets)
    ]
    choices = tf.data.Dataset.from_tensor_slices(turns[position:])
    return tf.data.Dataset.choose_from_datasets(streams, choices)


def _read_bucket(
    folder: Path, bucket: Bucket, seed: tf.Tensor | None, position: tf.Tensor
) -> tf.data.Dataset:
    rows, source_width, target_width = bucket.shape
    blocks = -(-bucket.batches // bucket.block_batches)
    order = _shuffled(tf.range(blocks, dtype=tf.int64), seed, 0)
    sizes = tf.minimum(bucket.batches - order * bucket.block_batches, bucket.block_batches)
    window_starts = tf.cumsum(sizes, exclusive=True)[::_WINDOW_BLOCKS]
    first = tf.math.count_nonzero(window_starts <= position) - 1

    def read_window(window: tf.Tensor) -> tf.data.Dataset:
        numbers = order[window * _WINDOW_BLOCKS : (window + 1) * _WINDOW_BLOCKS]
        paths = str(folder / bucket.prefix) + tf.strings.as_string(numbers)
        content = tf.strings.reduce_join(tf.map_fn(tf.io.read_file, paths))
        table = tf.reshape(tf.io.decode_raw(content, tf.int32), [-1, source_width + target_width])
        table = tf.reshape(_shuffled(table, seed, 1 + window), [-1, rows, table.shape[1]])
        return tf.data.Dataset.from_tensor_slices(
            (table[..., :source_width], table[..., source_width:])
        )

    windows = tf.data.Dataset.range(first, tf.size(window_starts, tf.int64))
    return windows.flat_map(read_window).skip(position - window_starts[first])


def _shuffled(values: tf.Tensor, seed: tf.Tensor | None, purpose: tf.Tensor | int) -> tf.Tensor:
    if seed is None:
        return values
    return tf.random.experimental.stateless_shuffle(values, fold_in(seed, purpose))


def _forget_shape(*sides: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return tuple(tf.compat.v1.placeholder_with_default(side, [None, None]) for side in sides)
