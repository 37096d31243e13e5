"""Structure dropout of a fixed number of attention heads."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.layers.noise import NoiseLayer, element_index, random_bits
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class HeadMask(NoiseLayer):
    """Zeroes exactly `masked_heads` heads, drawn anew in each training call.

    One draw serves the whole batch and all replicas, and nothing is rescaled. A Keras mask
    passes through. To draw among the heads of a whole model, call it on ones of shape
    `(1, 1, all_heads, 1)` and give each attention layer its slice as `head_weights`.

    Args:
        masked_heads: How many heads to zero. Fewer than there are.
        seed: Makes the draws repeatable.

    Call arguments:
        inputs: The heads' outputs, `(batch, length, heads, head_dim)`.

    Example:

    ```python
    ud.layers.HeadMask(1)(keras.ops.ones((2, 5, 4, 8)), training=True)
    ```

    Reference: Sun et al., 2020, https://arxiv.org/abs/2009.09672
    """

    def __init__(self, masked_heads: int, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed=seed, **kwargs)
        self.masked_heads = checks.check_integer("masked_heads", masked_heads, minimum=0)
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) == 4 and self.masked_heads >= input_shape[2]:
            raise ValueError(
                f"`masked_heads` must be below the number of heads, {input_shape[2]}. "
                f"Received: masked_heads={self.masked_heads}"
            )

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or self.masked_heads == 0:
            return inputs
        # The hash is a bijection of the index, so the draws never tie.
        bits = random_bits(self.next_key(per_replica=False), element_index((inputs.shape[2],)))
        rank = ops.sum(ops.cast(bits[None, :] < bits[:, None], "int32"), axis=1)
        return inputs * ops.cast(rank >= self.masked_heads, inputs.dtype)[:, None]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "masked_heads": self.masked_heads}
