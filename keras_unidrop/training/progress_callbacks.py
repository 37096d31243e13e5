"""The callbacks that keep `model.progress` up to date during `fit`."""

import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_unidrop.training.progress import Progress

Logs = dict[str, Any]


def listed_callbacks(callbacks: Any) -> list[keras.callbacks.Callback]:
    """Returns a `callbacks` argument as a list. It may be one callback, or a `CallbackList`."""
    return keras.tree.flatten(getattr(callbacks, "callbacks", callbacks) or [])


def with_epoch_records(callbacks: Sequence[Any]) -> list[keras.callbacks.Callback]:
    """Adds `RecordEpoch` after those that may add to the logs, and before those that read them."""
    readers = [callback for callback in callbacks if getattr(callback, "reads_history", False)]
    return [c for c in callbacks if c not in readers] + [RecordEpoch(), *readers]


class RecordEpoch(keras.callbacks.Callback):
    """Adds each epoch's logs to `progress.history`."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        progress = self.model.progress
        record = {"epoch": epoch + 1, "step": progress.step, "seconds": round(progress.seconds, 1)}
        record |= {k: float(v) for k, v in (logs or {}).items() if np.ndim(v) == 0 and np.isreal(v)}
        if progress.epoch == epoch:
            record["partial"] = True
        progress.forget_partial_epoch()
        progress.history.append(record)


class CountSteps(keras.callbacks.Callback):
    """Counts steps, epochs and time in Keras's own loop, which runs on the other backends."""

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.model.progress, self._start = Progress(), time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        progress = self.model.progress
        progress.step += batch + 1 - progress.epoch_step  # `steps_per_execution` skips calls.
        progress.epoch_step = batch + 1
        progress.seconds = time.monotonic() - self._start

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.model.progress.epoch, self.model.progress.epoch_step = epoch + 1, 0
