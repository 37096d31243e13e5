"""Self-training's batches, and the callback that labels their unlabelled texts."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.callbacks import checkpoint_files
from keras_unidrop.errors import InputError
from keras_unidrop.models.linear_probe import FeatureReader
from keras_unidrop.training.label_propagation import propagated
from keras_unidrop.training.self_training import soft_labels
from keras_unidrop.training.tf_backend import replicas


class PseudoLabels(keras.callbacks.Callback):
    """Before each epoch of `fit`, has the model label the texts that the epoch will train on.

    Args:
        clean: The training batches without noise. In place of a label, each example has its
            number: the labelled ones count from 0, and the unlabelled ones follow.
        true_labels: Returns what to learn of the labelled examples with these numbers.
        weights: The labelled examples' weights. The others get the mean of these.
        propagates: Whether the labels of similar texts correct each other.

    Attributes:
        path: Where the epoch's labels are kept, so that a resumed run has the same.
    """

    path: Path

    def __init__(
        self,
        clean: tf.data.Dataset,
        true_labels: Callable[[np.ndarray], np.ndarray],
        weights: np.ndarray,
        propagates: bool,
    ) -> None:
        super().__init__()
        self._clean, self._true_labels, self._weights = clean, true_labels, weights
        self._mean_weight, self._propagates = weights.mean(), propagates
        self._reader: FeatureReader | None = None
        self._label_shape = true_labels(np.zeros(1, int)).shape[1:]
        self._numbers = np.zeros(0, int)  # Sorted, with a row of `_labels` for each.
        self._labels = np.zeros((0, *self._label_shape), "float32")

    def labelling(self, numbered: tf.data.Dataset) -> tf.data.Dataset:
        """Returns batches like `clean`'s with labels and weights. Nothing may read them ahead."""

        def label(inputs: Any, numbers: tf.Tensor) -> tuple:
            labels, weights = tf.numpy_function(self._look_up, [numbers], (tf.float32,) * 2)
            labels.set_shape((*numbers.shape, *self._label_shape))
            weights.set_shape(numbers.shape)
            return inputs, labels, weights

        batches = numbered.map(label)
        batches.seek = lambda *place: self.labelling(numbered.seek(*place))
        batches.before_labelling = numbered
        for name in vars(numbered).keys() & {"fingerprint", "max_length"}:
            setattr(batches, name, getattr(numbered, name))
        return batches

    def _look_up(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = found.astype(int).ravel()
        is_true = numbers < len(self._weights)
        if not np.isin(numbers[~is_true], self._numbers).all():
            raise InputError(
                "These batches get their labels within `fit(**setup.fit_arguments())`."
            )
        labels = np.zeros((len(numbers), *self._label_shape), "float32")
        labels[~is_true] = self._labels[np.searchsorted(self._numbers, numbers[~is_true])]
        if is_true.any():
            labels[is_true] = self._true_labels(numbers[is_true])
        weights = np.full(len(numbers), self._mean_weight, "float32")
        weights[is_true] = self._weights[numbers[is_true]]
        return labels.reshape(*found.shape, *self._label_shape), weights.reshape(found.shape)

    def wants_batch_logs(self) -> bool:
        """Tells `fit` that it need not wait for the device's loss on this callback's account."""
        return False

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        strategy = self.model.distribute_strategy
        is_chief = replicas.is_chief(strategy)
        place = {"epoch": epoch, "corpus": self._clean.fingerprint["corpus"]}
        is_resumed = is_chief and self.model.progress.epoch_step and self.path.exists()
        if content := replicas.from_chief(strategy, self.path.read_bytes() if is_resumed else b""):
            stored = checkpoint_files.read(self.path, content)
            if place.items() <= stored.header.items():
                self._numbers, self._labels = stored.arrays
                return
        self._numbers, self._labels = self._label(self._coming_batches())
        if is_chief:
            arrays = {"numbers": self._numbers, "labels": self._labels}
            checkpoint_files.write(self.path, arrays, place)

    def _coming_batches(self) -> Iterable[tuple]:
        """Returns the epoch's batches. Propagation gets twice as many, for closer neighbours."""
        progress = self.model.progress
        count = self.params["steps"] * self.model.accumulation_steps * (1 + self._propagates)
        if count >= len(self._clean):
            return self._clean.seek()
        sought = self._clean.seek(progress.data_epoch, progress.data_position)
        return itertools.islice(itertools.chain(sought, sought), count)  # It gives the next pass.

    def _label(self, batches: Iterable[tuple]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the numbers of the texts in these batches, sorted, and their labels."""
        from scipy import special  # It is slow to import.

        if self._reader is None:
            with self.model.distribute_strategy.scope():
                self._reader = FeatureReader(self.model, self.model.jit_compile)
            self._reader.run_eagerly = self.model.run_eagerly
        inputs, found = zip(*batches, strict=True)
        read = self._reader.predict(iter([(each,) for each in inputs]), verbose=0)
        is_text = read.pop("is_text") > 0
        numbers, firsts = np.unique(np.concatenate(found)[is_text].astype(int), return_index=True)
        read = {name: each[is_text][firsts].astype("float32") for name, each in read.items()}
        logits = read["outputs"]
        if self.model.labels is None:
            return numbers, logits[:, 0]
        if self._propagates:
            probabilities, is_true = special.softmax(logits, -1), numbers < len(self._weights)
            if is_true.any():
                probabilities[is_true] = self._true_labels(numbers[is_true])
            logits = np.log(propagated(read["features"], probabilities, is_true) + 1e-30)
        return numbers, soft_labels(logits, self.model.multi_label)
