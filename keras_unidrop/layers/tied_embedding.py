"""One table that embeds tokens and also maps features back to logits."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.layers.linear import project
from keras_unidrop.tokens import PAD_ID
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TiedEmbedding(keras.layers.Layer):
    """Embeds ids, scaled by √`hidden_dim`; with `reverse=True`, turns features into logits.

    Args:
        vocabulary_size: The number of ids.
        hidden_dim: The embeddings' width.
        mask_zero: Whether id 0 is padding, for which the layer makes a Keras mask.
        seed: Makes the initial table repeatable.

    Example:

    ```python
    embedding = ud.layers.TiedEmbedding(100, 16)
    logits = embedding(embedding(keras.ops.array([[5, 6, 0]])), reverse=True)
    ```

    Reference: Press and Wolf, 2017, https://arxiv.org/abs/1608.05859
    """

    def __init__(
        self,
        vocabulary_size: int,
        hidden_dim: int,
        *,
        mask_zero: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.vocabulary_size = checks.check_integer("vocabulary_size", vocabulary_size)
        self.hidden_dim = checks.check_integer("hidden_dim", hidden_dim)
        self.mask_zero = checks.check_flag("mask_zero", mask_zero)
        self.seed = seed

    def build(self, input_shape: tuple | None = None) -> None:
        initializer = keras.initializers.RandomNormal(stddev=self.hidden_dim**-0.5, seed=self.seed)
        shape = (self.vocabulary_size, self.hidden_dim)
        self.embeddings = self.add_weight(shape, initializer, name="embeddings")

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if reverse:
            return project(inputs, ops.transpose(self.embeddings))
        return ops.take(self.embeddings, ops.cast(inputs, "int32"), axis=0) * self.hidden_dim**0.5

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        if self.mask_zero and not keras.backend.is_float_dtype(inputs.dtype):
            return ops.not_equal(inputs, PAD_ID)
        return previous_mask

    def compute_output_spec(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if reverse:
            return keras.KerasTensor((*inputs.shape[:-1], self.vocabulary_size), self.compute_dtype)
        if self.mask_zero and keras.backend.is_float_dtype(inputs.dtype):
            raise ValueError(
                f"'{self.name}' tells padding from integer ids, but got {inputs.dtype}. "
                'Declare them as keras.Input(..., dtype="int32").'
            )
        return keras.KerasTensor((*inputs.shape, self.hidden_dim), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "vocabulary_size": self.vocabulary_size,
            "hidden_dim": self.hidden_dim,
            "mask_zero": self.mask_zero,
            "seed": self.seed,
        }
