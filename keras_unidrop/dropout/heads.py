"""Structure dropout of attention heads: DropHead and HeadMask."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_unidrop.dropout.noise import NoiseLayer, random_bits, survives
from keras_unidrop.utils import checks
from keras_unidrop.utils.segments import element_index, sentence_index, whole_rows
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


@keras.saving.register_keras_serializable(package="keras_unidrop")
class HeadDraw(keras.layers.Layer):
    """Draws `masked_heads` among all layers' heads, and returns each layer's `head_weights`.

    Its input only ties it into the functional graph.
    """

    def __init__(
        self, heads_per_layer: Sequence[int], masked_heads: int, seed: int | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.heads_per_layer = tuple(heads_per_layer)
        self._shape = (1, 1, sum(heads_per_layer), 1)
        self.head_mask = HeadMask(masked_heads, seed=seed, dtype="float32", name="head_mask")
        self.head_mask.build(self._shape)
        self.built = True

    def call(self, inputs: Tensor, training: bool = False) -> list[Tensor]:
        weights = self.head_mask(ops.ones(self._shape, "float32"), training=training)[0, 0, :, 0]
        ends = list(itertools.accumulate(self.heads_per_layer))
        return [weights[end - n : end] for n, end in zip(self.heads_per_layer, ends, strict=True)]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "heads_per_layer": list(self.heads_per_layer),
            "masked_heads": self.head_mask.masked_heads,
            "seed": self.head_mask.seed,
        }
