"""Everything that `fit`, `evaluate` and `predict` accept, as numbered passes of batches."""

import hashlib
import itertools
import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.training.loss import takes_class_ids
from keras_unidrop.training.progress import Progress
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.training.tf_backend.replicas import Shares
from keras_unidrop.utils.machine import keep_freed_memory, map_on_threads

_DEFAULT_BATCH_SIZE = 32


class Batches:
    """Any iterable of batches. It reaches a position by reading up to it.

    Attributes:
        length: The batches in one pass, if that is known.
    """

    def __init__(self, source: Any, length: int | None = None) -> None:
        self._source = source
        self.length = length

    def fingerprint(self) -> Any:
        """Returns JSON that identifies the data, or else its length if that is known."""
        return getattr(self._source, "fingerprint", self.length)

    def iterate(self, epoch: int = 0, position: int = 0, seed: int = 0) -> Iterator[Any]:
        """Yields the batches of pass `epoch` from `position` on."""
        return itertools.islice(self._source, position, None)

    def read(self) -> Iterator[Any]:
        """Yields the batches of a pass whose order does not matter."""
        return self.iterate()

    def peek(self) -> Any:
        """Returns the first batch without using it up."""
        first = next(self.iterate(), None)
        if first is None:
            raise ValueError("The data has no batches.")
        if isinstance(self._source, Iterator):
            self._source = itertools.chain([first], self._source)
        return first


class _Distributed(Batches):
    """A dataset that the user shared out among the replicas."""

    def iterate(self, epoch: int = 0, position: int = 0, seed: int = 0) -> Iterator[Any]:
        return map(Shares, super().iterate(epoch, position))


class _Seekable(Batches):
    """One of our pipelines. A sought dataset goes on with the next epoch when it is read again."""

    _next_epoch: int | None = None

    def iterate(self, epoch: int = 0, position: int = 0, seed: int = 0) -> Iterator[Any]:
        if position or epoch != self._next_epoch:
            self._sought = self._source.seek(epoch, position)
        self._next_epoch = epoch + 1
        return iter(self._sought)

    def read(self) -> Iterator[Any]:
        return iter(self._source)  # Seeking would trace the pipeline again for each validation.


class _Indexed(Batches):
    """A `keras.utils.PyDataset`."""

    def __init__(self, source: keras.utils.PyDataset, shuffle: bool) -> None:
        super().__init__(source, source.num_batches)
        self._shuffle = shuffle
        if source.use_multiprocessing:
            warnings.warn("A PyDataset's workers are threads here, not processes.", stacklevel=2)

    def iterate(self, epoch: int = 0, position: int = 0, seed: int = 0) -> Iterator[Any]:
        self._source.on_epoch_begin()
        order: Any = itertools.count(position)
        if self.length is not None:
            order = _order(self.length, self._shuffle, seed, epoch)[position:].tolist()
        read, workers = self._source.__getitem__, self._source.workers
        if workers > 1 or self._source.use_multiprocessing:
            yield from map_on_threads(read, order, max(workers, 1), self._source.max_queue_size)
        else:
            yield from map(read, order)
        self._source.on_epoch_end()


class _Arrays(Batches):
    """Arrays with one example a row."""

    def __init__(self, arrays: tuple, batch_size: int, shuffle: bool) -> None:
        self._rows = _rows(arrays)
        super().__init__(arrays, -(-self._rows // batch_size))
        self._batch_size = batch_size
        self._shuffle = shuffle

    def fingerprint(self) -> str:
        state = hashlib.sha256(f"({self._batch_size}, {self._shuffle})".encode())
        for array in keras.tree.flatten(self._source):
            if array is not None:
                is_text = array.dtype == object
                state.update(repr(array.tolist()).encode() if is_text else array.tobytes())
        return state.hexdigest()

    def iterate(self, epoch: int = 0, position: int = 0, seed: int = 0) -> Iterator[Any]:
        order = _order(self._rows, self._shuffle, seed, epoch)
        for start in range(position * self._batch_size, self._rows, self._batch_size):
            yield _take(self._source, order[start : start + self._batch_size])


def as_batches(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    batch_size: int | None = None,
    shuffle: bool = False,
) -> Batches:
    """Reads the data arguments of `fit`, `evaluate` or `predict`."""
    if _is_arrays(x):
        return _Arrays(_pack(x, y, sample_weight), batch_size or _DEFAULT_BATCH_SIZE, shuffle)
    if y is not None or sample_weight is not None:
        raise ValueError(
            "When `x` yields batches, they hold the labels and weights: leave out `y` and "
            "`sample_weight`."
        )
    if isinstance(x, tf.data.Dataset):
        length = int(x.cardinality())
        return (_Seekable if hasattr(x, "seek") else Batches)(x, length if length >= 0 else None)
    if isinstance(x, tf.distribute.DistributedDataset):
        return _Distributed(x)
    if isinstance(x, keras.utils.PyDataset):
        return _Indexed(x, shuffle)
    if not hasattr(x, "__iter__"):
        raise ValueError(
            f"`x` must be arrays, a dataset or an iterable of batches. Received: {x!r}"
        )
    return Batches(x)


def split_arrays(x: Any, y: Any, sample_weight: Any, share: float) -> tuple[tuple, tuple]:
    """Splits off the last `share` of the rows, as `validation_split` does."""
    if not _is_arrays(x):
        raise ValueError("`validation_split` needs arrays. With a dataset, pass `validation_data`.")
    arrays = _pack(x, y, sample_weight)
    rows = _rows(arrays)
    cut = int(rows * (1 - share))
    if not 0 < cut < rows:
        raise ValueError(f"validation_split={share} leaves one part of the {rows} rows empty.")
    return _take(arrays, slice(cut)), _take(arrays, slice(cut, None))


def with_class_weights(batch: Any, class_weight: Mapping[int, float], are_ids: bool) -> tuple:
    """Adds the sample weights that `class_weight` gives the batch's labels.

    `are_ids` says that rows of integers are token ids. Otherwise they are one-hot.
    """
    x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
    if weights is not None:
        raise ValueError("Pass either `class_weight` or sample weights, not both.")
    labels = np.asarray(y)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    elif labels.ndim > 1 and not are_ids:
        labels = labels.argmax(-1)
    weights = np.ones(labels.shape, "float32")
    for label, weight in class_weight.items():
        weights[labels == int(label)] = weight
    return x, y, weights


def _is_arrays(x: Any) -> bool:
    return all(leaf is None or hasattr(leaf, "__array__") for leaf in keras.tree.flatten(x))


def _pack(x: Any, y: Any, sample_weight: Any) -> tuple:
    arrays = (x,) if y is None else (x, y) if sample_weight is None else (x, y, sample_weight)
    return keras.tree.map_structure(lambda a: None if a is None else np.asarray(a), arrays)


def _rows(arrays: tuple) -> int:
    counts = {len(array) for array in keras.tree.flatten(arrays) if array is not None}
    if len(counts) != 1:
        raise ValueError(f"The arrays must have one number of rows, but have {sorted(counts)}.")
    return counts.pop()


def _take(arrays: tuple, rows: Any) -> tuple:
    return keras.tree.map_structure(lambda array: None if array is None else array[rows], arrays)


def _order(count: int, shuffle: bool, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count) if shuffle else np.arange(count)


class Feed:
    """Reads `batches` from where `progress` stands, and moves it along."""

    def __init__(
        self, model: keras.Model, batches: Batches, class_weight: Mapping[int, float] | None
    ) -> None:
        self._model = model
        self._batches = batches
        self._class_weight = class_weight
        self._iterator: Iterator[Any] | None = None

    @property
    def steps_per_pass(self) -> int | None:
        """The updates in one pass. The last may have fewer batches than the others."""
        length = self._batches.length
        return None if length is None else -(-length // self._model.accumulation_steps)

    def take(self, progress: Progress, *, wrap: bool) -> list:
        """Returns the next update's batches.

        At the end of a pass it returns none, or with `wrap` goes on with the next pass.
        """
        starting = self._iterator is None
        if self._iterator is None:
            self._iterator = self._batches.iterate(
                progress.data_epoch, progress.data_position, progress.shuffle_seed
            )
        group = list(itertools.islice(self._iterator, self._model.accumulation_steps))
        if not group:
            was_empty = progress.data_position == 0
            self.end_pass(progress)
            return self.take(progress, wrap=True) if wrap and not was_empty else []
        if starting:
            keep_freed_memory()
            check_workers_agree(self._model.distribute_strategy, group[0])
        progress.data_position += len(group)
        if self._class_weight:
            are_ids = takes_class_ids(self._model.loss)
            return [with_class_weights(batch, self._class_weight, are_ids) for batch in group]
        return group

    def end_pass(self, progress: Progress) -> None:
        """Moves on to the start of the next pass."""
        if self._iterator is not None:
            next(self._iterator, None)  # Lets the source see its end, to finish a cache.
        self._iterator = None
        progress.data_epoch += 1
        progress.data_position = 0


def check_workers_agree(strategy: tf.distribute.Strategy, batch: Any) -> None:
    """Raises on all workers unless they read the same batch, of which each takes its rows."""
    if not replicas.has_workers(strategy) or isinstance(batch, replicas.Shares):
        return
    leaves = [leaf for leaf in tf.nest.flatten(batch) if leaf is not None]
    checksum = zlib.crc32(b"".join(tf.io.serialize_tensor(leaf).numpy() for leaf in leaves))
    own = str(checksum).encode()
    differs = replicas.from_chief(strategy, own) != own
    if replicas.sum_over_workers(strategy, np.array([int(differs)]))[0]:
        raise ValueError(
            "The workers read different batches. Give every worker the same unsharded data, "
            "shuffled with the same seed, or shard it yourself and pass the result of "
            "`strategy.distribute_datasets_from_function`."
        )
