"""HeadMask across a whole model."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_unidrop.layers import HeadMask
from keras_unidrop.utils.typing import Tensor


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
