"""The Transformer's optimizer and its learning-rate schedule."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_unidrop.errors import InputError
from keras_unidrop.recipe.schedules import SCHEDULES
from keras_unidrop.utils import checks, keras_internals
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class WarmupSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """Rises linearly to `peak_rate` at update `warmup_steps`, and then falls.

    Args:
        peak_rate: The learning rate at the end of the warm-up.
        warmup_steps: The warm-up's length in updates.
        schedule: `"inverse_sqrt"` falls as 1 / √update. `"linear"` falls to zero at the end of
            training, and in a run of under two warm-ups turns before it reaches the peak.
        total_steps: Where `"linear"` ends. By default, the `fit` of a model with `TrainerMixin`
            works that out from its epochs and its `Budget`. Where the end is not known, the rate
            falls as 1 / √update.
        warmup_share: Shortens the warm-up to this share of training, where its end is known.

    Example:

    ```python
    keras.optimizers.Adam(ud.training.WarmupSchedule(5e-4, warmup_steps=4000), beta_2=0.98)
    ```
    """

    def __init__(
        self,
        peak_rate: float,
        warmup_steps: int,
        *,
        schedule: str = "inverse_sqrt",
        total_steps: int | None = None,
        warmup_share: float | None = None,
    ) -> None:
        self.peak_rate = checks.check_number("peak_rate", peak_rate)
        self.warmup_steps = checks.check_integer("warmup_steps", warmup_steps)
        self.schedule = checks.check_choice("schedule", schedule, SCHEDULES)
        self.total_steps = total_steps and checks.check_integer("total_steps", total_steps)
        self.warmup_share = warmup_share and checks.check_probability("warmup_share", warmup_share)
        self._decay = SCHEDULES[schedule]
        if total_steps is not None and not (total_steps and self._decay.ends_with_training):
            raise InputError(
                "`total_steps` must be above 0, and is for a schedule with an end, such as "
                f'"linear". Received: schedule={schedule!r}, total_steps={total_steps!r}'
            )
        # The optimizer's count of updates at the start and at the end of `fit`, where an end of 0
        # is not known. It is a variable, so that `fit` can move the end without compiling again.
        self._span: Any = None
        if self._decay.ends_with_training and total_steps is None:
            self._span = keras.Variable([0.0, 0.0], dtype="float32", trainable=False, name="span")

    def __call__(self, step: Tensor) -> Tensor:
        # Keras counts from 0, and the first update should not have a rate of 0.
        update = ops.cast(step, "float32") + 1
        warmup = ops.cast(self.warmup_steps, "float32")
        if not self._decay.ends_with_training:
            warmups = update / warmup
            return self.peak_rate * ops.minimum(warmups, self._decay.factor(warmups))
        start, end = (0.0, float(self.total_steps)) if self.total_steps else ops.unstack(self._span)
        if self.warmup_share:
            shortened = ops.clip(ops.floor(self.warmup_share * end), 1.0, warmup)
            warmup = ops.where(end > 0, shortened, warmup)
        to_zero = self._towards_the_end(update, warmup, start, end)
        falling = ops.where(end > 0, to_zero, ops.rsqrt(update / warmup))
        return self.peak_rate * ops.minimum(update / warmup, falling)

    def _towards_the_end(
        self, update: Tensor, warmup: Tensor, start: Tensor, end: Tensor
    ) -> Tensor:
        length = ops.where(
            ops.equal(start, 0),
            ops.maximum(end + 1 - warmup, warmup),
            ops.maximum(end - start, 1.0),
        )
        share_left = ops.clip((end + 1 - update) / length, 0.0, 1.0)
        # A further call to `fit` starts as high as 1 / √update would stand, not at the peak.
        return ops.rsqrt(ops.maximum(start / warmup, 1.0)) * self._decay.factor(share_left)

    def get_config(self) -> dict[str, Any]:
        names = ("peak_rate", "warmup_steps", "schedule", "total_steps", "warmup_share")
        return {name: getattr(self, name) for name in names}


def span_variable(optimizer: keras.optimizers.Optimizer) -> keras.Variable | None:
    """Returns the variable in which the optimizer's schedule wants `fit`'s start and end."""
    schedule = keras_internals.learning_rate_of(optimizer)
    return schedule._span if isinstance(schedule, WarmupSchedule) else None


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MatrixDecayAdam(keras.optimizers.Adam):
    """Adam whose weight decay leaves out vectors, which are the biases and the norms' weights.

    It is a class because Keras does not save what `exclude_from_weight_decay` was told.
    """

    def build(self, var_list: Sequence[keras.Variable]) -> None:
        if not self.built:
            self.exclude_from_weight_decay(var_list=[v for v in var_list if len(v.shape) < 2])
        super().build(var_list)


def adam(
    peak_rate: float,
    warmup_steps: int,
    *,
    schedule: str = "inverse_sqrt",
    total_steps: int | None = None,
    warmup_share: float | None = None,
    weight_decay: float | None = None,
    decay_vectors: bool = False,
    clip_norm: float | None = None,
) -> keras.optimizers.Optimizer:
    """Returns Adam (0.9, 0.98) on a `WarmupSchedule`.

    Args:
        peak_rate: The learning rate at the end of the warm-up.
        warmup_steps: The warm-up's length in updates.
        schedule: `"inverse_sqrt"`, or `"linear"`, which falls to zero at the end of `fit`.
        total_steps: Where `"linear"` ends, for a `fit` that cannot tell it.
        warmup_share: Shortens the warm-up to this share of a `fit` whose end is known.
        weight_decay: Decoupled weight decay, as in AdamW.
        decay_vectors: Whether that also acts on biases and the norms' weights.
        clip_norm: The largest global norm of the gradient, taken after the all-reduce.
    """
    kind = MatrixDecayAdam if weight_decay and not decay_vectors else keras.optimizers.Adam
    end: dict = {"total_steps": total_steps, "warmup_share": warmup_share}
    return kind(
        WarmupSchedule(peak_rate, warmup_steps, schedule=schedule, **end),
        beta_1=0.9,
        beta_2=0.98,
        epsilon=1e-9,
        weight_decay=weight_decay or None,
        global_clipnorm=clip_norm or None,
    )
