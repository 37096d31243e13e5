"""Segment ids: 0 marks padding, and 1, 2, ... number the sentences packed into a row."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.utils.typing import Tensor


def resolve_segments(segment_ids: Tensor | None, *masks: Tensor | None) -> Tensor | None:
    """Merges segment ids and Keras masks, all `(batch, length)`. `None` if there is neither.

    Keras hands a layer its mask as `mask` when the call has one tensor argument, and as
    `<argument>_mask` when it has several. That is why the layers take both.
    """
    for mask in masks:
        if mask is not None:
            real = ops.cast(ops.cast(mask, "bool"), "int32")
            segment_ids = real if segment_ids is None else ops.cast(segment_ids, "int32") * real
    return segment_ids


def whole_rows(inputs: Tensor) -> Tensor:
    """Returns the segment ids of `(batch, length, ...)` inputs with one sentence a row."""
    return ops.ones(ops.shape(inputs)[:2], "int32")


def same_sentence(query_segments: Tensor, key_segments: Tensor) -> Tensor:
    """Returns `(batch, queries, keys)`, true where both lie in one sentence."""
    # LiteRT has no operation for `x[:, None]`, so whatever inference runs uses `expand_dims`.
    return ops.equal(ops.expand_dims(query_segments, 2), ops.expand_dims(key_segments, 1))


def not_later(num_queries: Tensor | int, num_keys: Tensor | int) -> Tensor:
    """Returns the causal mask `(1, queries, keys)` for queries that are the last of the keys."""
    queries = ops.arange(num_queries, dtype="int32") + (num_keys - num_queries)
    return ops.expand_dims(ops.arange(num_keys, dtype="int32") <= ops.expand_dims(queries, 1), 0)


def positions_in_sentence(segment_ids: Tensor) -> Tensor:
    """Counts each sentence's tokens from 0."""
    length = ops.shape(segment_ids)[1]
    so_far = ops.logical_and(same_sentence(segment_ids, segment_ids), not_later(length, length))
    return ops.sum(ops.cast(so_far, "int32"), axis=-1) - 1


def element_index(shape: tuple) -> Tensor:
    """Numbers the elements of a tensor of this shape in row-major order."""
    size = 1
    for length in shape:
        size = size * length
    return ops.reshape(ops.arange(size, dtype="int32"), shape)


def sentence_index(segment_ids: Tensor) -> Tensor:
    """Gives each token its sentence's number in the whole batch."""
    batch, length = ops.shape(segment_ids)
    return element_index((batch, 1)) * (length + 1) + ops.cast(segment_ids, "int32")


@keras.saving.register_keras_serializable(package="keras_unidrop")
class SegmentIds(keras.layers.Layer):
    """Turns token ids, and the segment ids of packed rows if there are any, into segment ids.

    Args:
        padding_id: The id that gets segment 0, or `None` if no id tells padding.
    """

    def __init__(self, padding_id: int | None = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.padding_id = padding_id

    def call(self, token_ids: Tensor, segment_ids: Tensor | None = None) -> Tensor:
        if self.padding_id is not None:
            return resolve_segments(segment_ids, ops.not_equal(token_ids, self.padding_id))
        return resolve_segments(segment_ids, whole_rows(token_ids))

    def compute_output_spec(self, token_ids: Tensor, segment_ids: Tensor | None = None) -> Tensor:
        return keras.KerasTensor(token_ids.shape, "int32")
