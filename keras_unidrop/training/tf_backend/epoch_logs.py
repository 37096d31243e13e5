"""An epoch's running logs. Reading them waits for the device, so they are read when wanted."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_unidrop.training.progress import Progress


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
