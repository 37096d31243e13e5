"""Multi-head attention with FD-1, FD-3, DropHead and a key/value cache."""

import functools
from typing import Any

import keras
from keras import ops

from keras_unidrop.dropout.features import FeatureDropout
from keras_unidrop.dropout.heads import DropHead
from keras_unidrop.dropout.noise import sublayer_arguments
from keras_unidrop.layers.linear import Linear
from keras_unidrop.layers.relative_positions import distances, rotate
from keras_unidrop.utils import backend, checks, segments
from keras_unidrop.utils.typing import Tensor

# Keys and values, each (batch, heads, length, head_dim).
Cache = tuple[Tensor, Tensor]


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MultiHeadAttention(keras.layers.Layer):
    """Scaled dot-product attention, which can stand in for `keras.layers.MultiHeadAttention`.

    Positions hidden by the Keras masks of `query` and `context` are not attended to, and the
    mask of `query` passes through. To decode step by step, see `project_context` and `attend`.

    Args:
        num_heads: The number of heads.
        key_dim: The width of a head's queries and keys. By default the queries' width over
            `num_heads`, which must then divide it.
        value_dim: The width of a head's values. By default `key_dim`.
        dropout: Keras's name for `attention_dropout`.
        attention_dropout: FD-1, on the weights after the softmax.
        qkv_dropout: FD-3, on the projected queries, keys and values.
        head_dropout: DropHead's rate.
        head_schedule: DropHead's schedule.
        use_bias: Whether the projections have biases.
        scale_scores: Whether to divide the scores by √`key_dim`.
        rotary_base: For self-attention, the base of rotary positions, such as 10,000.
        reach: For local self-attention, how many positions to each side a query sees.
        seed: Makes the initial weights and the noise repeatable.

    Call arguments:
        query: `(batch, length, width)`.
        context: What to attend to, `(batch, context_length, any_width)`. `query` by default.
        attention_mask: `(batch, length, context_length)`, true where attention is allowed.
        use_causal_mask: Whether to hide later positions.
        segment_ids: `(batch, length)`. In packed rows, attention stays inside a sentence.
        context_segment_ids: The same for `context`.
        head_weights: `(num_heads,)`, multiplied into the heads' outputs.
        position_bias: `(num_heads, length, context_length)`, added to the scores.
        value: Keras's name for `context`.
        key: What the keys are made from, if not from `context`. Pass it by name.
        return_attention_scores: Whether to return the attention weights too, before their dropout:
            `(batch, num_heads, length, context_length)`.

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
        key_dim: int | None = None,
        value_dim: int | None = None,
        *,
        dropout: float | None = None,
        attention_dropout: float = 0.0,
        qkv_dropout: float = 0.0,
        head_dropout: float = 0.0,
        head_schedule: tuple[int, int] | None = None,
        use_bias: bool = True,
        scale_scores: bool = True,
        rotary_base: float | None = None,
        reach: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.num_heads = checks.check_integer("num_heads", num_heads)
        self.key_dim = None if key_dim is None else checks.check_integer("key_dim", key_dim)
        self.value_dim = None if value_dim is None else checks.check_integer("value_dim", value_dim)
        if dropout is not None:
            if attention_dropout:
                raise ValueError("`dropout` is another name for `attention_dropout`: give one.")
            attention_dropout = checks.check_rate("dropout", dropout)
        self.attention_dropout = checks.check_rate("attention_dropout", attention_dropout)
        self.qkv_dropout = checks.check_rate("qkv_dropout", qkv_dropout)
        self.head_dropout = checks.check_rate("head_dropout", head_dropout)
        self.head_schedule = checks.check_schedule("head_schedule", head_schedule)
        self.use_bias = checks.check_flag("use_bias", use_bias)
        self.scale_scores = checks.check_flag("scale_scores", scale_scores)
        self.rotary_base = rotary_base and checks.check_number("rotary_base", rotary_base)
        self.reach = None if reach is None else checks.check_integer("reach", reach, minimum=0)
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

    def build(
        self,
        query_shape: tuple,
        context_shape: tuple | None = None,
        value_shape: tuple | None = None,
        key_shape: tuple | None = None,
    ) -> None:
        width = query_shape[-1]
        context_width = (context_shape or value_shape or query_shape)[-1]
        key_width = context_width if key_shape is None else key_shape[-1]
        if self.key_dim is None and width % self.num_heads:
            raise ValueError(
                f"`num_heads` must divide the input's width, {width}. "
                f"Received: num_heads={self.num_heads}"
            )
        self.head_dim = self.key_dim or width // self.num_heads
        keys, values = (self.num_heads * (dim or self.head_dim) for dim in (None, self.value_dim))
        self.query_dense = Linear(self, "query", width, keys)
        self.key_dense = Linear(self, "key", key_width, keys)
        self.value_dense = Linear(self, "value", context_width, values)
        self.output_dense = Linear(self, "output", values, width)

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
        value: Tensor | None = None,
        key: Tensor | None = None,
        value_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        position_bias: Tensor | None = None,
    ) -> Tensor:
        if value is not None and context is not None:
            raise ValueError("`value` is another name for `context`: give one.")
        context = value if context is None else context
        if _looks_like_keys(attention_mask, query if context is None else context):
            raise ValueError("The third argument is `attention_mask`. Pass `key` by name.")
        segment_ids = segments.resolve_segments(segment_ids, mask, query_mask)
        if context is None:
            context, context_segment_ids = query, segment_ids
        limits = [] if attention_mask is None else [ops.cast(attention_mask, "bool")]
        for visible in (context_mask, value_mask, key_mask):
            if visible is not None:
                limits.append(ops.expand_dims(ops.cast(visible, "bool"), 1))
        if context_segment_ids is not None:
            asking = segments.whole_rows(query) if segment_ids is None else segment_ids
            limits.append(segments.same_sentence(asking, context_segment_ids))
        if use_causal_mask:
            limits.append(segments.not_later(ops.shape(query)[1], ops.shape(context)[1]))
        allowed = functools.reduce(ops.logical_and, limits) if limits else None
        cache = self.project_context(context, key=key, training=training)
        queries = self._queries(query, cache, training)
        # A fused kernel never forms the weights, so it cannot drop or return them.
        needs_weights = return_attention_scores or (training and self.drop_weights.rate > 0)
        can_fuse = not needs_weights and self.value_dim in (None, self.head_dim)
        is_plain = position_bias is None and self.reach is None
        if can_fuse and is_plain and backend.has_fused_attention():
            heads = _fused_attention(queries, *cache, allowed)
        else:
            heads, weights = self._weighted_values(queries, cache, allowed, position_bias, training)
        outputs = self._merge_heads(heads, segment_ids, head_weights, training)
        return (outputs, ops.cast(weights, heads.dtype)) if return_attention_scores else outputs

    def project_context(
        self,
        context: Tensor,
        cache: Cache | None = None,
        *,
        key: Tensor | None = None,
        training: bool = False,
    ) -> Cache:
        """Returns the keys and values of `context`, appended to those in `cache` if given.

        Both are `(batch, num_heads, length, head_dim)`.
        """
        key = context if key is None else key
        keys = self._split_heads(self.drop_keys(self.key_dense(key), training=training), key)
        values = self.drop_values(self.value_dense(context), training=training)
        values = self._split_heads(values, context)
        if self.rotary_base:
            keys = rotate(keys, 0 if cache is None else ops.shape(cache[0])[2], self.rotary_base)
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
        position_bias: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Attends from `query` to the keys and values that `project_context` returned."""
        queries = self._queries(query, cache, training)
        heads, _ = self._weighted_values(queries, cache, attention_mask, position_bias, training)
        return self._merge_heads(heads, segment_ids, head_weights, training)

    def _queries(self, query: Tensor, cache: Cache, training: bool) -> Tensor:
        queries = self.drop_queries(self.query_dense(query), training=training)
        queries = queries * self.head_dim**-0.5 if self.scale_scores else queries
        queries = self._split_heads(queries, query)
        if not self.rotary_base:
            return queries
        return rotate(queries, ops.shape(cache[0])[2] - ops.shape(query)[1], self.rotary_base)

    def _weighted_values(
        self,
        queries: Tensor,
        cache: Cache,
        attention_mask: Tensor | None,
        position_bias: Tensor | None,
        training: bool,
    ) -> tuple[Tensor, Tensor]:
        """Returns the heads' outputs and the attention weights."""
        keys, values = cache
        scores = ops.einsum("bhqd,bhkd->bhqk", queries, keys)
        scores = ops.cast(scores, keras.backend.result_type(scores.dtype, "float32"))
        if position_bias is not None:
            scores = scores + ops.cast(position_bias, scores.dtype)
        if self.reach is not None:
            apart = distances(ops.shape(queries)[2], ops.shape(keys)[2])
            scores = ops.where(ops.abs(apart) <= self.reach, scores, -1e9)
        if attention_mask is not None:
            # A finite floor, so that a row with nothing to attend to stays finite.
            scores = ops.where(ops.expand_dims(attention_mask, -3), scores, -1e9)
        probabilities = ops.softmax(scores)  # (b, h, q, k)
        weights = self.drop_weights(probabilities, training=training)
        heads = ops.transpose(ops.einsum("bhqk,bhkd->bhqd", weights, values), (0, 2, 1, 3))
        return heads, probabilities

    def _merge_heads(
        self, heads: Tensor, segment_ids: Tensor | None, head_weights: Tensor | None, training: bool
    ) -> Tensor:
        heads = self.drop_heads(heads, segment_ids, training=training)  # (b, q, h, d)
        if head_weights is not None:
            heads = heads * ops.expand_dims(ops.cast(head_weights, heads.dtype), 1)
        merged = ops.reshape(heads, (*ops.shape(heads)[:2], self.value_dense.units))
        return self.output_dense(merged)

    def _split_heads(self, projected: Tensor, inputs: Tensor) -> Tensor:
        # The sizes are those before the projection, or tf2onnx would merge two reshapes wrongly.
        width = projected.shape[-1] // self.num_heads
        heads = ops.reshape(projected, (*ops.shape(inputs)[:2], self.num_heads, width))
        return ops.transpose(heads, (0, 2, 1, 3))

    def compute_output_shape(self, query_shape: tuple) -> tuple:
        return query_shape

    def compute_output_spec(
        self, query: Tensor, context: Tensor = None, *_: Any, **kwargs: Any
    ) -> Any:
        outputs = keras.KerasTensor(query.shape, self.compute_dtype)
        if not kwargs.get("return_attention_scores"):
            return outputs
        seen = next(each for each in (context, kwargs.get("value"), query) if each is not None)
        shape = (query.shape[0], self.num_heads, query.shape[1], seen.shape[1])
        return outputs, keras.KerasTensor(shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_heads": self.num_heads,
            "key_dim": self.key_dim,
            "value_dim": self.value_dim,
            "attention_dropout": self.attention_dropout,
            "qkv_dropout": self.qkv_dropout,
            "head_dropout": self.head_dropout,
            "head_schedule": self.head_schedule,
            "use_bias": self.use_bias,
            "scale_scores": self.scale_scores,
            "rotary_base": self.rotary_base,
            "reach": self.reach,
            "seed": self.seed,
        }


def _fused_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """Takes `(batch, heads, length, head_dim)`, and gives `(batch, length, heads, head_dim)`."""
    if mask is not None:
        # Some kernels give NaN for a row with nothing to attend to, so it attends to everything.
        mask = ops.logical_or(mask, ops.logical_not(ops.any(mask, axis=-1, keepdims=True)))
        whole = (*ops.shape(queries)[:3], ops.shape(keys)[2])
        mask = ops.broadcast_to(ops.expand_dims(mask, -3), whole)
    by_position = (ops.transpose(each, (0, 2, 1, 3)) for each in (queries, keys, values))
    return ops.dot_product_attention(*by_position, mask=mask, scale=1.0)


def _looks_like_keys(attention_mask: Tensor | None, context: Tensor) -> bool:
    """Keras's layer takes keys in the mask's place. Their last axis is not the context's length."""
    if attention_mask is None or not keras.backend.is_float_dtype(attention_mask.dtype):
        return False
    size, length = attention_mask.shape[-1], context.shape[1]
    return None not in (size, length) and size not in (1, length)
