"""How far a call to `fit` has come, and keeping that and an epoch's logs up to date."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

Logs = dict[str, Any]


@dataclasses.dataclass
class Progress:
    """The state of `fit` that is not in a variable. Callbacks read it as `model.progress`.

    Attributes:
        step: Optimizer updates so far.
        epoch: Finished epochs.
        epoch_step: Updates in the current epoch.
        data_epoch: Finished passes over the data. It differs from `epoch` under
            `steps_per_epoch`.
        data_position: Batches taken from the current pass.
        shuffle_seed: What orders arrays that were passed to `fit`.
        token_count: The target tokens trained on so far, or a classifier's examples.
        epoch_labels: How many were in the current epoch.
        epoch_loss: Their mean loss.
        seconds: Wall time spent in `fit`, over all restarts.
        history: One record for each epoch's end: its logs, and `epoch`, `step` and `seconds`.
            The record of an epoch that was cut short has `partial` set, and goes when that
            epoch is taken up again.
        stop_signal: The number of the signal that asked the run to stop, or 0.
    """

    step: int = 0
    epoch: int = 0
    epoch_step: int = 0
    data_epoch: int = 0
    data_position: int = 0
    shuffle_seed: int = 0
    token_count: float = 0.0
    epoch_labels: float = 0.0
    epoch_loss: float = 0.0
    seconds: float = 0.0
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    stop_signal: int = 0

    @property
    def is_recorded(self) -> bool:
        """Whether `history` reaches the latest step."""
        return self.step == (self.history[-1]["step"] if self.history else 0)

    def forget_partial_epoch(self) -> None:
        """Removes the record of an epoch that was cut short."""
        if self.history and self.history[-1].get("partial"):
            self.history.pop()


def ranked(history: list[dict[str, Any]], monitor: str | None, mode: str) -> list[dict[str, Any]]:
    """Returns the records that hold `monitor`, best first, or newest first with no `monitor`."""
    if monitor is None:
        return history[::-1]
    if mode == "auto":
        mode = "min" if "loss" in monitor or "error" in monitor else "max"
    sign = 1 if mode == "min" else -1
    scored = [record for record in history if math.isfinite(record.get(monitor, math.nan))]
    return sorted(scored, key=lambda record: sign * record[monitor])


def require_log(history: list[dict[str, Any]], monitor: str | None, asker: str) -> None:
    """Raises if `monitor` is not logged, unless validation may simply not have run yet."""
    if monitor is None or any(monitor in record for record in history):
        return
    names = sorted({name for record in history for name in record})
    if not monitor.startswith("val_") or "val_loss" in names:
        raise ValueError(f"{asker} monitors {monitor!r}, which is not among the logs: {names}")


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


def wants_logs(callback: keras.callbacks.Callback) -> bool:
    """Whether a callback may read the logs, or the loss in `progress`, after this step.

    Ours tell by `wants_batch_logs`. Any other one that has a hook there is taken to.
    """
    if type(callback) is keras.callbacks.ProgbarLogger:
        return callback.verbose == 1
    kind, stock = type(callback), keras.callbacks.Callback
    for owner in (callback, *kind.__mro__[: kind.__mro__.index(stock)]):
        if "wants_batch_logs" in vars(owner):
            return callback.wants_batch_logs()
        if {"on_train_batch_end", "on_batch_end"} & vars(owner).keys():
            return True
    return False


class EpochLogs:
    """The metrics since the epoch's start or its resumption, joined with the loss before that.

    Reading them waits for the device, so they are read only when a callback wants them.

    Attributes:
        values: The logs as they were last read.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._earlier = progress.epoch_labels, progress.epoch_loss
        self._unread: tuple[dict[str, Any], Any] | None = None
        self.values: dict[str, Any] = {}

    def update(self, logs: dict[str, Any], count: Any, callbacks: Sequence[Any]) -> None:
        """Takes a step's results. Each holds all that the earlier ones did."""
        self._unread = logs, count
        if any(map(wants_logs, callbacks)):
            self.read()

    def read(self) -> None:
        """Brings `values` and the progress up to the latest step."""
        if self._unread is None:
            return
        (logs, count), self._unread = self._unread, None
        progress, (earlier_count, earlier_loss) = self._progress, self._earlier
        total = earlier_count + float(count)
        loss_sum = earlier_loss * earlier_count + float(logs["loss"]) * float(count)
        progress.epoch_loss = loss_sum / total if total else 0.0
        progress.token_count += total - progress.epoch_labels
        progress.epoch_labels = total
        self.values = {**logs, "loss": progress.epoch_loss}
