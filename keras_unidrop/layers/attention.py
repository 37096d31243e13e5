"""Multi-head attention with FD-1, FD-3, DropHead and a key/value cache."""

import functools
from typing import Any

import keras
from keras import ops

from keras_unidrop.layers import segments
from keras_unidrop.layers.drop_head import DropHead
from keras_unidrop.layers.feature_dropout import FeatureDropout
from keras_unidrop.layers.linear import Linear
from keras_unidrop.layers.noise import sublayer_arguments
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor

# Keys and values, each (batch, heads, length, head_dim).
Cache = tuple[Tensor, Tensor]


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MultiHeadAttention(keras.layers.Layer):
    """Scaled dot-product attention. Each head is the queries' width over `num_heads` wide.

    Positions hidden by the Keras masks of `query` and `context` are not attended to, and the
    mask of `query` passes through. To decode step by step, see `project_context` and `attend`.

    Args:
        num_heads: The number of heads. It must divide the queries' width.
        attention_dropout: FD-1, on the weights after the softmax.
        qkv_dropout: FD-3, on the projected queries, keys and values.
        head_dropout: DropHead's rate.
        head_schedule: DropHead's schedule.
        seed: Makes the initial weights and the noise repeatable.

    Call arguments:
        query: `(batch, length, width)`.
        context: What to attend to, `(batch, context_length, any_width)`. `query` by default.
        attention_mask: `(batch, length, context_length)`, true where attention is allowed.
        use_causal_mask: Whether to hide later positions.
        segment_ids: `(batch, length)`. In packed rows, attention stays inside a sentence.
        context_segment_ids: The same for `context`.
        head_weights: `(num_heads,)`, multiplied into the heads' outputs.

    Example:

    ```python
    attention = ud.layers.MultiHeadAttention(4, attention_dropout=0.1, qkv_dropout=0.1)
    attention(keras.ops.ones((2, 5, 16)), use_causal_mask=True, training=True)
    ```

    Reference: Vaswani et al., 2017, https://arxiv.org/abs/1706.03762
    """

    def __init__(
        self,
        num_heads: int,
        *,
        attention_dropout: float = 0.0,
        qkv_dropout: float = 0.0,
        head_dropout: float = 0.0,
        head_schedule: tuple[int, int] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.num_heads = checks.check_integer("num_heads", num_heads)
        self.attention_dropout = checks.check_rate("attention_dropout", attention_dropout)
        self.qkv_dropout = checks.check_rate("qkv_dropout", qkv_dropout)
        self.head_dropout = checks.check_rate("head_dropout", head_dropout)
        self.head_schedule = checks.check_schedule("head_schedule", head_schedule)
        self.seed = seed
        self.drop_queries = FeatureDropout(qkv_dropout, **sublayer_arguments(self, "drop_queries"))
        self.drop_keys = FeatureDropout(qkv_dropout, **sublayer_arguments(self, "drop_keys"))
        self.drop_values = FeatureDropout(qkv_dropout, **sublayer_arguments(self, "drop_values"))
        self.drop_weights = FeatureDropout(
            attention_dropout, **sublayer_arguments(self, "drop_weights")
        )
        self.drop_heads = DropHead(
            head_dropout, head_schedule, **sublayer_arguments(self, "drop_heads")
        )

    def build(self, query_shape: tuple, context_shape: tuple | None = None) -> None:
        width = query_shape[-1]
        context_width = width if context_shape is None else context_shape[-1]
        if width % self.num_heads:
            raise ValueError(
                f"`num_heads` must divide the input's width, {width}. "
                f"Received: num_heads={self.num_heads}"
            )
        self.head_dim = width // self.num_heads
        self.query_dense = Linear(width, width, **sublayer_arguments(self, "query"))
        self.key_dense = Linear(context_width, width, **sublayer_arguments(self, "key"))
        self.value_dense = Linear(context_width, width, **sublayer_arguments(self, "value"))
        self.output_dense = Linear(width, width, **sublayer_arguments(self, "output"))

    def call(
        self,
        query: Tensor,
        context: Tensor | None = None,
        attention_mask: Tensor | None = None,
        use_causal_mask: bool = False,
        segment_ids: Tensor | None = None,
        context_segment_ids: Tensor | None = None,
        head_weights: Tensor | None = None,
        mask: Tensor | None = None,
        query_mask: Tensor | None = None,
        context_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        segment_ids = segments.resolve_segments(segment_ids, mask, query_mask)
        if context is None:
            context, context_segment_ids = query, segment_ids
        limits = [] if attention_mask is None else [ops.cast(attention_mask, "bool")]
        if context_mask is not None:
            limits.append(ops.cast(context_mask, "bool")[:, None, :])
        if context_segment_ids is not None:
            asking = segments.whole_rows(query) if segment_ids is None else segment_ids
            limits.append(segments.same_sentence(asking, context_segment_ids))
        if use_causal_mask:
            limits.append(segments.not_later(ops.shape(query)[1], ops.shape(context)[1]))
        allowed = functools.reduce(ops.logical_and, limits) if limits else None
        cache = self.project_context(context, training=training)
        return self.attend(
            query,
            cache,
            allowed,
            segment_ids=segment_ids,
            head_weights=head_weights,
            training=training,
        )

    def project_context(
        self, context: Tensor, cache: Cache | None = None, *, training: bool = False
    ) -> Cache:
        """Returns the keys and values of `context`, appended to those in `cache` if given.

        Both are `(batch, num_heads, length, head_dim)`.
        """
        keys = self._split_heads(self.drop_keys(self.key_dense(context), training=training))
        values = self._split_heads(self.drop_values(self.value_dense(context), training=training))
        if cache is None:
            return keys, values
        return ops.concatenate([cache[0], keys], 2), ops.concatenate([cache[1], values], 2)

    def attend(
        self,
        query: Tensor,
        cache: Cache,
        attention_mask: Tensor | None = None,
        *,
        segment_ids: Tensor | None = None,
        head_weights: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Attends from `query` to the keys and values that `project_context` returned."""
        keys, values = cache
        queries = self.drop_queries(self.query_dense(query), training=training)
        queries = self._split_heads(queries * self.head_dim**-0.5)
        scores = ops.einsum("bhqd,bhkd->bhqk", queries, keys)
        scores = ops.cast(scores, keras.backend.result_type(scores.dtype, "float32"))
        if attention_mask is not None:
            # A finite floor, so that a row with nothing to attend to stays finite.
            scores = ops.where(attention_mask[..., None, :, :], scores, -1e9)
        weights = self.drop_weights(ops.softmax(scores), training=training)
        heads = ops.transpose(ops.einsum("bhqk,bhkd->bhqd", weights, values), (0, 2, 1, 3))
        heads = self.drop_heads(heads, segment_ids, training=training)  # (b, q, h, d)
        if head_weights is not None:
            heads = heads * ops.cast(head_weights, heads.dtype)[:, None]
        merged = ops.reshape(heads, (*ops.shape(heads)[:2], self.num_heads * self.head_dim))
        return self.output_dense(merged)

    def _split_heads(self, inputs: Tensor) -> Tensor:
        heads = ops.reshape(inputs, (*ops.shape(inputs)[:2], self.num_heads, self.head_dim))
        return ops.transpose(heads, (0, 2, 1, 3))

    def compute_output_shape(self, query_shape: tuple) -> tuple:
        return query_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_heads": self.num_heads,
            "attention_dropout": self.attention_dropout,
            "qkv_dropout": self.qkv_dropout,
            "head_dropout": self.head_dropout,
            "head_schedule": self.head_schedule,
            "seed": self.seed,
        }
