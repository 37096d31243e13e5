"""The Transformer's learning-rate schedule."""

from typing import Any

import keras
from keras import ops

from keras_unidrop import checks
from keras_unidrop.layers.replica import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class WarmupSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """Rises linearly to `peak_rate` at update `warmup_steps`, then falls as 1 / √update.

    Example:

    ```python
    keras.optimizers.Adam(ud.training.WarmupSchedule(5e-4, warmup_steps=4000), beta_2=0.98)
    ```
    """

    def __init__(self, peak_rate: float, warmup_steps: int) -> None:
        self.peak_rate = checks.check_number("peak_rate", peak_rate)
        self.warmup_steps = checks.check_integer("warmup_steps", warmup_steps)

    def __call__(self, step: Tensor) -> Tensor:
        # Keras counts from 0, and the first update should not have a rate of 0.
        share = (ops.cast(step, "float32") + 1) / self.warmup_steps
        return self.peak_rate * ops.minimum(share, ops.rsqrt(share))

    def get_config(self) -> dict[str, Any]:
        return {"peak_rate": self.peak_rate, "warmup_steps": self.warmup_steps}
