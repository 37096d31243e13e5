"""Callbacks that end training. They go by `model.progress`, so they hold across restarts."""

import logging
import math
from typing import Any

import keras

from keras_unidrop.training.progress import ranked, require_log
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)

_STEPS_TO_TIME = 5  # After so many, the speed is measured without the first step's compiling.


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
        self.limits: Any = [self.steps, self.minutes]  # A checkpoint notices when these change.
        self._after_compiling: tuple[int, float] | None = None  # The step and the seconds.

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._after_compiling = None
        self._check()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        progress = self.model.progress
        self._after_compiling = self._after_compiling or (progress.step, progress.seconds)
        self._check()

    def wants_batch_logs(self) -> bool:
        """Tells `fit` that it need not wait for the device's loss on this callback's account."""
        return False

    def steps_left(self) -> int | None:
        """Returns how many more updates fit in, at the speed so far. `fit`'s schedule asks."""
        progress = self.model.progress
        left = [self.steps - progress.step] if self.steps else []
        if self.minutes and progress.step and progress.seconds:
            step, seconds = self._after_compiling or (0, 0.0)
            if progress.step < step + _STEPS_TO_TIME or progress.seconds <= seconds:
                step, seconds = 0, 0.0
            speed = (progress.step - step) / (progress.seconds - seconds)
            left.append(math.ceil((60 * self.minutes - progress.seconds) * speed))
        return max(0, min(left)) if left else None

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
