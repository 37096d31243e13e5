"""Tells a learning-rate schedule at which update `fit` will end."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_unidrop.training.progress import Progress
from keras_unidrop.training.schedule import span_variable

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
