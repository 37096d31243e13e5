"""Sinusoidal and learned positions."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop.layers import segments
from keras_unidrop.utils import checks
from keras_unidrop.utils.embedding_hook import hooked
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class PositionEmbedding(keras.layers.Layer):
    """Adds positions to embeddings. Each sentence counts from 0, and padding is not counted.

    The sinusoids put a sine in each even column and a cosine in each odd one. They are computed
    in float32 under any dtype policy, as bfloat16 cannot tell 256 from 257. The Keras mask
    passes through.

    Args:
        learned: Whether to learn a table rather than use sinusoids.
        max_length: The learned table's length. Later positions share its last row.
        seed: Makes the initial table repeatable.

    Call arguments:
        inputs: `(batch, length, width)`.
        segment_ids: `(batch, length)`, for rows that hold several sentences. 0 is padding.
        positions: Integers that broadcast to `(batch, length)`, to use instead of counting.

    Example:

    ```python
    ud.layers.PositionEmbedding()(keras.ops.zeros((2, 5, 16)))
    ```

    Reference: Vaswani et al., 2017, https://arxiv.org/abs/1706.03762
    """

    def __init__(
        self,
        *,
        learned: bool = False,
        max_length: int = 512,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.learned = checks.check_flag("learned", learned)
        self.max_length = checks.check_integer("max_length", max_length)
        self.seed = seed

    def build(self, inputs_shape: tuple) -> None:
        if self.learned:
            width = inputs_shape[-1]
            initializer = keras.initializers.RandomNormal(stddev=width**-0.5, seed=self.seed)
            self.table = self.add_weight((self.max_length, width), initializer, name="table")

    def call(
        self,
        inputs: Tensor,
        segment_ids: Tensor | None = None,
        positions: Tensor | None = None,
        mask: Tensor | None = None,
        inputs_mask: Tensor | None = None,
    ) -> Tensor:
        inputs = hooked(inputs)
        if positions is not None:
            return inputs + self._encode(positions, inputs.shape[-1])
        table = self._encode(ops.arange(ops.shape(inputs)[1], dtype="int32"), inputs.shape[-1])
        segment_ids = segments.resolve_segments(segment_ids, mask, inputs_mask)
        if segment_ids is None:
            return inputs + table
        return inputs + ops.take(table, segments.positions_in_sentence(segment_ids), axis=0)

    def _encode(self, positions: Tensor, width: int) -> Tensor:
        if self.learned:
            return ops.take(self.table, ops.minimum(positions, self.max_length - 1), axis=0)
        dtype = keras.backend.result_type(self.compute_dtype, "float32")
        columns = np.arange(width)
        frequencies = (10000.0 ** -(columns // 2 * 2 / width)).astype(dtype)
        angles = ops.expand_dims(ops.cast(positions, dtype), -1) * frequencies
        waves = ops.where(columns % 2 == 0, ops.sin(angles), ops.cos(angles))
        return ops.cast(waves, self.compute_dtype)

    def compute_output_shape(self, inputs_shape: tuple) -> tuple:
        return inputs_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "learned": self.learned,
            "max_length": self.max_length,
            "seed": self.seed,
        }
