"""Hands `fit` the batches of each update, and keeps the position in the data."""

import itertools
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.training.loss import takes_class_ids
from keras_unidrop.training.progress import Progress
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.training.tf_backend.batches import Batches, with_class_weights
from keras_unidrop.utils.allocator import keep_freed_memory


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
