"""Token embeddings, and sinusoidal and learned positions."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_unidrop.layers.linear import project
from keras_unidrop.utils import checks, segments
from keras_unidrop.utils.typing import Tensor

# While this is set, `PositionEmbedding` passes its inputs through it first. That is how adversarial
# training reads and shifts the word embeddings.
EMBEDDING_HOOK: ContextVar[Callable[[Tensor], Tensor] | None] = ContextVar("hook", default=None)

_LAYOUTS = "interleaved", "marian", "fairseq"


class OutputLayer(NamedTuple):
    """What some logits are made of: `features @ table.T + bias`."""

    logits: Tensor
    features: Tensor
    table: Tensor
    bias: Tensor | None = None


# While this is set, the layers that make logits add to it. So the loss can make them in chunks.
OUTPUT_LAYERS: ContextVar[list[OutputLayer] | None] = ContextVar("output_layers", default=None)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TiedEmbedding(keras.layers.Layer):
    """Embeds ids, scaled by √`hidden_dim`; with `reverse=True`, turns features into logits.

    Args:
        vocabulary_size: The number of ids.
        hidden_dim: The embeddings' width.
        mask_zero: Whether id 0 is padding, for which the layer makes a Keras mask.
        scale: Whether to scale the embeddings.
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
        scale: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.vocabulary_size = checks.check_integer("vocabulary_size", vocabulary_size)
        self.hidden_dim = checks.check_integer("hidden_dim", hidden_dim)
        self.mask_zero = checks.check_flag("mask_zero", mask_zero)
        self.scale = checks.check_flag("scale", scale)
        self.seed = seed

    def build(self, input_shape: tuple | None = None) -> None:
        initializer = keras.initializers.RandomNormal(stddev=self.hidden_dim**-0.5, seed=self.seed)
        shape = (self.vocabulary_size, self.hidden_dim)
        self.embeddings = self.add_weight(shape, initializer, name="embeddings")

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if reverse:
            logits = project(inputs, ops.transpose(self.embeddings))
            if (seen := OUTPUT_LAYERS.get()) is not None:
                seen.append(OutputLayer(logits, inputs, self.embeddings))
            return logits
        embeddings = ops.take(self.embeddings, ops.cast(inputs, "int32"), axis=0)
        return embeddings * self.hidden_dim**0.5 if self.scale else embeddings

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        if self.mask_zero and not keras.backend.is_float_dtype(inputs.dtype):
            return ops.not_equal(inputs, 0)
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
            "scale": self.scale,
            "seed": self.seed,
        }


@keras.saving.register_keras_serializable(package="keras_unidrop")
class LogitBias(keras.layers.Layer):
    """Adds a learned number to each id's logit."""

    def build(self, input_shape: tuple) -> None:
        self.bias = self.add_weight(input_shape[-1:], "zeros", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        logits, seen = inputs + self.bias, OUTPUT_LAYERS.get()
        if seen and seen[-1].logits is inputs and seen[-1].bias is None:
            seen.append(seen[-1]._replace(logits=logits, bias=self.bias))
        return logits

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config()  # Keras's automatic one cannot hold a dtype policy.


@keras.saving.register_keras_serializable(package="keras_unidrop")
class PositionEmbedding(keras.layers.Layer):
    """Adds positions to embeddings. Each sentence counts from 0, and padding is not counted.

    Sinusoids are computed in float32 under any dtype policy, as bfloat16 cannot tell 256 from 257.
    The Keras mask passes through.

    Args:
        learned: Whether to learn a table rather than use sinusoids.
        max_length: The learned table's length. Later positions share its last row.
        sinusoids: `"interleaved"` has a sine in each even column and a cosine in each odd one.
            `"marian"` has all sines first, and so has `"fairseq"`, which counts from 2 and ends
            at a slightly lower frequency. With `None`, and no learned table, nothing is added.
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
        sinusoids: str | None = "interleaved",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.learned = checks.check_flag("learned", learned)
        self.max_length = checks.check_integer("max_length", max_length)
        self.sinusoids = sinusoids and checks.check_choice("sinusoids", sinusoids, _LAYOUTS)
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
        if hook := EMBEDDING_HOOK.get():
            inputs = hook(inputs)
        if not (self.learned or self.sinusoids):
            return inputs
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
        columns, half = np.arange(width), (width + 1) // 2
        exponents, is_sine = columns // 2 * 2 / width, columns % 2 == 0
        if self.sinusoids != "interleaved":
            exponents, is_sine = columns % half * 2 / width, columns < half
        if self.sinusoids == "fairseq":
            exponents, positions = columns % half / (half - 1), positions + 2
        frequencies = (10000.0**-exponents).astype(dtype)
        angles = ops.expand_dims(ops.cast(positions, dtype), -1) * frequencies
        waves = ops.where(is_sine, ops.sin(angles), ops.cos(angles))
        return ops.cast(waves, self.compute_dtype)

    def compute_output_shape(self, inputs_shape: tuple) -> tuple:
        return inputs_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "learned": self.learned,
            "max_length": self.max_length,
            "sinusoids": self.sinusoids,
            "seed": self.seed,
        }
