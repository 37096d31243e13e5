"""Structure dropout of attention heads, per sentence."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.layers.noise import NoiseLayer, random_bits, survives
from keras_unidrop.layers.segments import sentence_index, whole_rows
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class DropHead(NoiseLayer):
    """Zeroes whole attention heads, with a draw for each sentence.

    At least one head stays, and those that stay are scaled by heads / heads kept. A Keras mask
    passes through.

    Args:
        rate: The probability of dropping a head, in [0, 1).
        schedule: `(warmup_steps, total_steps)` for a V-shaped schedule: the rate falls from
            `rate` to 0 over the warm-up and climbs back to `rate` at `total_steps`. A step is
            one training call.
        seed: Makes the draws repeatable.

    Call arguments:
        inputs: The heads' outputs, `(batch, length, heads, head_dim)`.
        segment_ids: `(batch, length)`, for rows that hold several sentences.

    Example:

    ```python
    ud.layers.DropHead(0.2)(keras.ops.ones((2, 5, 4, 8)), training=True)
    ```

    Reference: Zhou et al., 2020, https://arxiv.org/abs/2004.13342
    """

    def __init__(
        self,
        rate: float,
        schedule: tuple[int, int] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed=seed, **kwargs)
        self.rate = checks.check_rate("rate", rate)
        self.schedule = checks.check_schedule("schedule", schedule)
        self.input_spec = keras.InputSpec(ndim=4)
        self.built = True

    def call(
        self, inputs: Tensor, segment_ids: Tensor | None = None, training: bool = False
    ) -> Tensor:
        if not training or self.rate == 0:
            return inputs
        rate = self._current_rate()
        heads = inputs.shape[2]
        sentences = sentence_index(whole_rows(inputs) if segment_ids is None else segment_ids)
        index = sentences[:, :, None] * heads + ops.arange(heads, dtype="int32")
        bits = random_bits(self.next_key(), index)  # (batch, length, heads)
        # The highest draw survives whenever any does, so keeping it changes no other outcome.
        keep = ops.logical_or(survives(bits, rate), bits == ops.max(bits, axis=-1, keepdims=True))
        keep = ops.cast(keep, "float32")
        scale = keep * heads / ops.sum(keep, axis=-1, keepdims=True)
        return inputs * ops.cast(scale, inputs.dtype)[..., None]

    def _current_rate(self) -> float | Tensor:
        if self.schedule is None:
            return self.rate
        warmup, total = self.schedule
        step = ops.cast(self.seed_generator.state, "float32")[1]
        share = ops.maximum(1 - step / warmup, (step - warmup) / (total - warmup))
        return self.rate * ops.minimum(share, 1.0)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate, "schedule": self.schedule}
