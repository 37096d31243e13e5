"""When `fit` ends: the last step that the schedule aims at, and the workers' agreement to stop."""

import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_unidrop.training.optimizer import span_variable
from keras_unidrop.training.progress import Progress
from keras_unidrop.training.tf_backend import replicas

_NOT_KNOWN = 0


class Horizon:
    """The last step of one call to `fit`: the nearest of its epochs' end and its budgets.

    A budget is a callback with the method `steps_left`. One of minutes moves the last step as the
    speed changes.
    """

    def __init__(
        self, model: keras.Model, epochs: int, epoch_steps: int | None, callbacks: Sequence[Any]
    ) -> None:
        self._model = model
        self._epochs = epochs
        # Beside early stopping, `epochs` is often just a large number. A schedule that the user
        # chose goes by it all the same.
        stops_early = any(hasattr(callback, "patience") for callback in callbacks)
        self._epoch_steps = None if stops_early and model._has_default_optimizer else epoch_steps
        self._budgets = [callback for callback in callbacks if hasattr(callback, "steps_left")]
        self._span = span_variable(model.optimizer)
        self._earlier_updates: int | None = None
        self._last_step = _NOT_KNOWN

    def estimate(self, progress: Progress) -> int:
        """Returns the last step as this worker sees it, or 0 if it cannot tell."""
        if self._span is None:
            return _NOT_KNOWN
        left = [budget.steps_left() for budget in self._budgets]
        if self._epoch_steps:
            left.append((self._epochs - progress.epoch) * self._epoch_steps - progress.epoch_step)
        known = [steps for steps in left if steps is not None]
        return progress.step + min(known) if known else _NOT_KNOWN

    def move_to(self, last_step: int, progress: Progress) -> None:
        """Passes on the last step that the workers agreed on."""
        if self._span is None or last_step == self._last_step:
            return
        if self._earlier_updates is None:  # Those of earlier calls to `fit`.
            updates = int(self._model.optimizer.iterations.numpy())
            self._earlier_updates = max(0, updates - progress.step)
        self._last_step = last_step
        start = self._earlier_updates
        self._span.assign([float(start), float(last_step and start + last_step)])

    def clear(self) -> None:
        """Forgets the end, or a later `train_on_batch` would go on at a rate of zero."""
        if self._span is not None:
            self._span.assign([0.0, 0.0])


_SECONDS_BETWEEN = 1.0
_MOST_STEPS_BETWEEN = 100


class Agreement:
    """A signal reaches only some of the workers, and each has its own clock, so they must talk.

    That makes every device wait. So workers do it about once a second, and at the step that the
    chief's `Budget` names. A process that trains alone checks at every step.

    Attributes:
        signalled: Whether they agreed that a signal has come.
    """

    def __init__(self, model: keras.Model, horizon: Horizon, callbacks: Sequence[Any]) -> None:
        self._model = model
        self._horizon = horizon
        self._budget_steps = [
            getattr(c, "steps", None) for c in callbacks if hasattr(c, "steps_left")
        ]
        self._last: tuple[int, float] | None = None  # The step and the time.
        self._next_step = 0
        self.signalled = False

    def is_due(self, progress: Progress) -> bool:
        """Whether to call `should_stop` after this step. All workers give the same answer."""
        if not replicas.has_workers(self._model.distribute_strategy):
            return True
        return progress.step >= self._next_step

    def should_stop(self, progress: Progress) -> bool:
        """Returns whether any worker wants to stop, and takes the chief's estimate of the end."""
        model, signal = self._model, progress.stop_signal
        strategy, plan = model.distribute_strategy, (0, 0)
        if replicas.is_chief(strategy):
            plan = self._horizon.estimate(progress), self._steps_to_next(progress.step)
        own = np.array([model.stop_training, signal > 0, signal, *plan], np.int64)
        stops, signalled, signals, end, steps = replicas.sum_over_workers(strategy, own)
        self._horizon.move_to(int(end), progress)
        self._next_step = progress.step + int(steps)
        self.signalled = bool(signalled)
        if signalled:
            progress.stop_signal = progress.stop_signal or int(signals // signalled)
        model.stop_training = bool(stops or signalled)
        return model.stop_training

    def _steps_to_next(self, step: int) -> int:
        now = time.monotonic()
        (last_step, then), self._last = self._last or (step, now), (step, now)
        speed = (step - last_step) / max(now - then, 1e-6)
        to_budgets = [last - step for last in self._budget_steps if last and last > step]
        return max(1, min(int(speed * _SECONDS_BETWEEN), _MOST_STEPS_BETWEEN, *to_budgets))
