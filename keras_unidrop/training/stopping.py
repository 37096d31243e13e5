"""Callbacks that end training. They go by `model.progress`, so they hold across restarts."""

import logging

import keras

from keras_unidrop import checks
from keras_unidrop.training.progress import ranked, require_log

logger = logging.getLogger(__name__)


class Budget(keras.callbacks.Callback):
    """Stops `fit` after so many updates or minutes, counted over all restarts.

    Args:
        steps: The number of updates.
        minutes: Wall time inside `fit`, compiling and validation included. The step under way
            and a last validation still finish.
    """

    def __init__(self, *, steps: int | None = None, minutes: float | None = None) -> None:
        super().__init__()
        self.steps = None if steps is None else checks.check_integer("steps", steps)
        self.minutes = None if minutes is None else checks.check_number("minutes", minutes)

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._check()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self._check()

    def _check(self) -> None:
        progress = self.model.progress
        if (self.steps and progress.step >= self.steps) or (
            self.minutes and progress.seconds >= 60 * self.minutes
        ):
            self.model.stop_training = True


class EarlyStopping(keras.callbacks.Callback):
    """Stops `fit` when a log has not improved for `patience` validations.

    Keras's callback of this name works too, but forgets its count when a run is resumed.

    Args:
        monitor: The log to watch.
        patience: How many validations may follow the best one.
        mode: `"min"`, `"max"` or `"auto"`, which minimises losses and errors only.
    """

    reads_history = True

    def __init__(self, monitor: str = "val_loss", *, patience: int = 5, mode: str = "auto") -> None:
        super().__init__()
        self.monitor = monitor
        self.patience = checks.check_integer("patience", patience)
        self.mode = checks.check_choice("mode", mode, ("auto", "min", "max"))

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._check()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        require_log(self.model.progress.history, self.monitor, "EarlyStopping")
        self._check()

    def _check(self) -> None:
        history = [record for record in self.model.progress.history if not record.get("partial")]
        scored = ranked(history, self.monitor, self.mode)
        if scored and sum(r["step"] > scored[0]["step"] for r in scored) >= self.patience:
            logger.info("Stopping early: %s was best at step %d.", self.monitor, scored[0]["step"])
            self.model.stop_training = True
