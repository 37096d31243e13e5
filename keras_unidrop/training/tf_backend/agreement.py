"""When and how workers agree on stopping, and on where the learning rate's schedule ends."""

import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_unidrop.training.progress import Progress
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.training.tf_backend.horizon import Horizon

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
