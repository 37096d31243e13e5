"""What attention can know of the distance between two positions.

All of it depends only on distances, so it is right for each sentence of a packed row.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop.utils.typing import Tensor


def distances(num_queries: Tensor | int, num_keys: Tensor | int) -> Tensor:
    """Returns how far each key lies behind each query. The queries are the last of the keys."""
    queries = ops.arange(num_queries, dtype="int32") + (num_keys - num_queries)
    return ops.arange(num_keys, dtype="int32") - ops.expand_dims(queries, 1)


def rotate(heads: Tensor, first_position: Tensor | int, base: float) -> Tensor:
    """Gives `(batch, heads, length, width)` rotary positions (Su et al., 2021).

    Each feature of the first half turns together with its counterpart in the second.
    """
    half = heads.shape[-1] // 2
    positions = ops.arange(ops.shape(heads)[2], dtype="int32") + first_position
    frequencies = (base ** -(np.arange(half) / half)).astype("float32")
    angles = ops.expand_dims(ops.cast(positions, "float32"), 1) * frequencies
    cos, sin = (ops.cast(wave(angles), heads.dtype) for wave in (ops.cos, ops.sin))
    first, second = ops.split(heads, 2, axis=-1)
    return ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class RelativePositionBias(keras.layers.Layer):
    """A learned term of the attention scores, for each head and range of distances.

    It returns `(num_heads, queries, keys)`: for all positions of `ids`, or for one `position`
    and those up to it.

    Args:
        num_heads: The number of heads.
        buckets: The number of ranges. Half of them are one distance each, and the others widen.
        max_distance: All distances from this one on share a range.
        causal: Whether only earlier keys count. Otherwise each side gets half of the ranges.

    Reference: Raffel et al., 2020, https://arxiv.org/abs/1910.10683
    """

    def __init__(
        self, num_heads: int, buckets: int, max_distance: int, causal: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.buckets = num_heads, buckets
        self.max_distance, self.causal = max_distance, causal

    def build(self, ids_shape: tuple) -> None:
        self.table = self.add_weight((self.buckets, self.num_heads), "zeros", name="table")

    def call(self, ids: Tensor, position: Tensor | None = None) -> Tensor:
        length, reach = ops.shape(ids)[1], self.max_distance
        apart = distances(length, length) if position is None else distances(1, position + 1)
        by_distance = ops.transpose(ops.take(self.table, self._bucket_of_each_distance(), axis=0))
        return ops.take(by_distance, ops.clip(apart, -reach, reach) + reach, axis=1)

    def _bucket_of_each_distance(self) -> np.ndarray:
        signed = np.arange(-self.max_distance, self.max_distance + 1)
        count = self.buckets if self.causal else self.buckets // 2
        size, exact = np.maximum(-signed, 0) if self.causal else np.abs(signed), count // 2
        share = np.log(np.maximum(size, exact) / exact) / np.log(self.max_distance / exact)
        wide = np.minimum(exact + np.floor(share * (count - exact) + 1e-9), count - 1)
        later = 0 if self.causal else count * (signed > 0)
        return (np.where(size < exact, size, wide) + later).astype("int32")

    def compute_output_spec(self, ids: Tensor, position: Tensor | None = None) -> Tensor:
        return keras.KerasTensor((self.num_heads, None, None), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        names = "num_heads", "buckets", "max_distance", "causal"
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
