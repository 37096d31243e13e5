"""The layers of the Transformer's encoder and decoder."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from keras_unidrop.dropout.features import FeatureDropout
from keras_unidrop.dropout.noise import sublayer_arguments
from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.layers.architecture import FURTHER_BLOCK_FIELDS, Architecture
from keras_unidrop.layers.attention import Cache
from keras_unidrop.utils import checks
from keras_unidrop.utils.segments import resolve_segments
from keras_unidrop.utils.typing import Tensor

_USUAL_RESIDUAL = 0.1


class Residual(keras.layers.Layer):
    """The norm, the dropout and the sum around one sub-layer of a `block`."""

    def __init__(
        self, block: Any, width: int, seed: int | None, has_norm: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.normalize_first = block.architecture.normalize_first
        make_norm = block.architecture.norm if has_norm else keras.layers.Identity
        self.norm = make_norm(name="norm", dtype=self.dtype_policy)
        # On PyTorch, Keras would not reset the gradient of a weight whose path another one has.
        with keras.name_scope(self.name):
            self.norm.build((None, None, width))
        self.drop = FeatureDropout(block.dropout, **sublayer_arguments(self, "drop"))
        self.built = True

    def enter(self, inputs: Tensor) -> Tensor:
        """Returns what the sub-layer reads."""
        return self.norm(inputs) if self.normalize_first else inputs

    def leave(self, inputs: Tensor, update: Tensor, training: bool = False) -> Tensor:
        """Adds the sub-layer's `update` to `inputs`."""
        outputs = inputs + self.drop(update, training=training)
        return outputs if self.normalize_first else self.norm(outputs)


class TransformerBlock(keras.layers.Layer):
    """Self-attention and a feed-forward network. `TransformerEncoder` documents the arguments."""

    def __init__(
        self,
        intermediate_dim: int,
        num_heads: int,
        *,
        unidrop: UniDropConfig | None = None,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        activation_dropout: float = 0.0,
        qkv_dropout: float = 0.0,
        head_dropout: float = 0.0,
        head_schedule: tuple[int, int] | None = None,
        activation: str | Callable = "relu",
        normalize_first: bool = False,
        layer_norm_epsilon: float = 1e-5,
        use_bias: bool = True,
        architecture: Mapping[str, Any] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        if unidrop is not None:
            rates = as_config(unidrop).with_defaults(residual=_USUAL_RESIDUAL)
            others = attention_dropout, activation_dropout, qkv_dropout, head_dropout, head_schedule
            if dropout or any(others):
                raise ValueError("Give the rates either in `unidrop` or one by one, not both.")
            dropout, attention_dropout = rates.residual or 0.0, rates.attention
            activation_dropout, qkv_dropout = rates.activation, rates.qkv
            head_dropout, head_schedule = rates.head, rates.head_schedule
        self.dropout = checks.check_rate("dropout", dropout)
        self.architecture = Architecture.from_arguments(
            {
                "activation": activation,
                "normalize_first": normalize_first,
                "layer_norm_epsilon": layer_norm_epsilon,
                "use_bias": use_bias,
                "architecture": architecture,
            }
        )
        if dict(architecture or {}).keys() - set(FURTHER_BLOCK_FIELDS):
            raise ValueError(f"A block's `architecture` takes only {FURTHER_BLOCK_FIELDS}.")
        self.seed = seed
        self.self_attention = self.architecture.attention(
            num_heads,
            is_self=True,
            attention_dropout=attention_dropout,
            qkv_dropout=qkv_dropout,
            head_dropout=head_dropout,
            head_schedule=head_schedule,
            **sublayer_arguments(self, "self_attention"),
        )
        self.feed_forward = self.architecture.feed_forward(
            intermediate_dim,
            activation_dropout=activation_dropout,
            **sublayer_arguments(self, "feed_forward"),
        )

    def build(self, inputs_shape: tuple) -> None:
        self.self_attention.build(inputs_shape)
        self.feed_forward.build(inputs_shape)
        width = inputs_shape[-1]
        has_norm = self.architecture.first_norm
        options = sublayer_arguments(self, "self_residual")
        self.self_residual = Residual(self, width, has_norm=has_norm, **options)
        self.feed_residual = Residual(self, width, **sublayer_arguments(self, "feed_residual"))

    def _feed(self, inputs: Tensor, training: bool = False) -> Tensor:
        update = self.feed_forward(self.feed_residual.enter(inputs), training=training)
        return self.feed_residual.leave(inputs, update, training)

    def _attention_config(self) -> dict[str, Any]:
        names = ("num_heads", "attention_dropout", "qkv_dropout", "head_dropout", "head_schedule")
        return {name: getattr(self.self_attention, name) for name in names}

    def compute_output_shape(self, inputs_shape: tuple) -> tuple:
        return inputs_shape

    def get_config(self) -> dict[str, Any]:
        feed_forward = self.feed_forward.get_config()
        names = "intermediate_dim", "activation", "activation_dropout"
        return {
            **super().get_config(),
            **self.architecture.block_arguments(),
            **self._attention_config(),
            **{name: feed_forward[name] for name in names},
            "dropout": self.dropout,
            "seed": self.seed,
        }


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TransformerEncoder(TransformerBlock):
    """Self-attention and a feed-forward network, each inside a residual connection.

    Positions hidden by the input's Keras mask are not attended to, and the mask passes through.

    Args:
        intermediate_dim: The feed-forward network's inner width.
        num_heads: The number of heads. It must divide the input's width.
        unidrop: In place of the next six, a config whose `residual` is by default 0.1. Its other
            dropouts lie outside a block: see `LayerDrop`, `WordDropout` and `FeatureDropout`.
        dropout: The Transformer's own dropout, on each sub-layer's output.
        attention_dropout: FD-1, on the attention weights.
        activation_dropout: FD-2, inside the feed-forward network.
        qkv_dropout: FD-3, on the projected queries, keys and values.
        head_dropout: DropHead's rate.
        head_schedule: DropHead's schedule.
        activation: The feed-forward network's activation.
        normalize_first: Whether to normalise before each sub-layer rather than after the sum.
        layer_norm_epsilon: The norms' epsilon.
        use_bias: Whether the linear maps and the norms have biases.
        architecture: Further choices, as `Architecture` describes them: `rms_norm`, `first_norm`,
            `gated`, `head_dim`, `scale_scores`, `rotary_base` and `local_reach`.
        seed: Makes the initial weights and the noise repeatable.

    Call arguments:
        inputs: `(batch, length, width)`.
        segment_ids: `(batch, length)`, for rows that hold several sentences. 0 is padding.
        attention_mask: `(batch, length, length)`, true where attention is allowed.
        head_weights: `(num_heads,)`, multiplied into the heads' outputs.
        position_bias: `(num_heads, length, length)`, added to the attention's scores.

    Example:

    ```python
    layer = ud.layers.TransformerEncoder(64, num_heads=4, dropout=0.1, qkv_dropout=0.1)
    layer(keras.ops.ones((2, 5, 16)), training=True)
    ```

    Reference: Vaswani et al., 2017, https://arxiv.org/abs/1706.03762
    """

    def call(
        self,
        inputs: Tensor,
        segment_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        head_weights: Tensor | None = None,
        mask: Tensor | None = None,
        inputs_mask: Tensor | None = None,
        training: bool = False,
        position_bias: Tensor | None = None,
    ) -> Tensor:
        update = self.self_attention(
            self.self_residual.enter(inputs),
            attention_mask=attention_mask,
            segment_ids=resolve_segments(segment_ids, mask, inputs_mask),
            head_weights=head_weights,
            position_bias=position_bias,
            training=training,
        )
        return self._feed(self.self_residual.leave(inputs, update, training), training)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TransformerDecoder(TransformerBlock):
    """Causal self-attention, cross-attention and a feed-forward network.

    It takes the arguments of `TransformerEncoder`. Built without a `context`, it has no
    cross-attention and serves a language model. Positions hidden by the Keras masks of `inputs`
    and `context` are not attended to, and the mask of `inputs` passes through.

    Call arguments:
        inputs: `(batch, length, width)`.
        context: The encoder's output, `(batch, context_length, any_width)`.
        segment_ids: `(batch, length)`, for rows that hold several sentences. 0 is padding.
        context_segment_ids: The same for `context`. Equal ids pair the sentences.
        head_weights: `(2 * num_heads,)`, multiplied into the outputs of the self-attention's
            heads and then the cross-attention's.
        position_bias: `(num_heads, length, length)`, added to the self-attention's scores.

    Example:

    ```python
    layer = ud.layers.TransformerDecoder(64, num_heads=4, dropout=0.1, qkv_dropout=0.1)
    layer(keras.ops.ones((2, 5, 16)), keras.ops.ones((2, 7, 16)), training=True)
    ```

    Reference: Vaswani et al., 2017, https://arxiv.org/abs/1706.03762
    """

    def build(self, inputs_shape: tuple, context_shape: tuple | None = None) -> None:
        super().build(inputs_shape)
        self.has_context = context_shape is not None
        if self.has_context:
            self.cross_attention = self.architecture.attention(
                is_self=False,
                **self._attention_config(),
                **sublayer_arguments(self, "cross_attention"),
            )
            self.cross_attention.build(inputs_shape, context_shape)
            self.cross_residual = Residual(
                self, inputs_shape[-1], **sublayer_arguments(self, "cross_residual")
            )

    def call(
        self,
        inputs: Tensor,
        context: Tensor | None = None,
        segment_ids: Tensor | None = None,
        context_segment_ids: Tensor | None = None,
        head_weights: Tensor | None = None,
        mask: Tensor | None = None,
        inputs_mask: Tensor | None = None,
        context_mask: Tensor | None = None,
        training: bool = False,
        position_bias: Tensor | None = None,
    ) -> Tensor:
        if self.has_context != (context is not None):
            built = "with" if self.has_context else "without"
            raise ValueError(f"'{self.name}' was built {built} a `context`: call it {built} one.")
        segment_ids = resolve_segments(segment_ids, mask, inputs_mask)
        heads = self.self_attention.num_heads
        update = self.self_attention(
            self.self_residual.enter(inputs),
            use_causal_mask=True,
            segment_ids=segment_ids,
            head_weights=None if head_weights is None else head_weights[:heads],
            position_bias=position_bias,
            training=training,
        )
        hidden = self.self_residual.leave(inputs, update, training)
        if self.has_context:
            update = self.cross_attention(
                self.cross_residual.enter(hidden),
                context,
                segment_ids=segment_ids,
                context_segment_ids=context_segment_ids,
                context_mask=context_mask,
                head_weights=None if head_weights is None else head_weights[heads:],
                training=training,
            )
            hidden = self.cross_residual.leave(hidden, update, training)
        return self._feed(hidden, training)

    def decode_step(
        self,
        inputs: Tensor,
        cache: Cache | None = None,
        context_cache: Cache | None = None,
        context_mask: Tensor | None = None,
        position_bias: Tensor | None = None,
    ) -> tuple[Tensor, Cache]:
        """Decodes one position, given the keys and values of the earlier ones.

        Args:
            inputs: `(batch, beams, width)`: the newest position of each hypothesis.
            cache: What the previous step returned, with `batch * beams` rows. `None` at first.
            context_cache: `cross_attention.project_context(context)`, with `batch` rows. A
                sentence's beams share it, as if they were its query positions.
            context_mask: `(batch, context_length)`, false for padding.
            position_bias: `(num_heads, 1, positions so far)`, for the self-attention's scores.

        Returns:
            The outputs, shaped like `inputs`, and the cache for the next step.
        """
        newest = ops.reshape(self.self_residual.enter(inputs), (-1, 1, inputs.shape[-1]))
        cache = self.self_attention.project_context(newest, cache)
        update = self.self_attention.attend(newest, cache, position_bias=position_bias)
        hidden = self.self_residual.leave(inputs, ops.reshape(update, ops.shape(inputs)))
        if context_cache is not None:
            allowed = None if context_mask is None else context_mask[:, None, :]
            query = self.cross_residual.enter(hidden)
            update = self.cross_attention.attend(query, context_cache, allowed)
            hidden = self.cross_residual.leave(hidden, update)
        return self._feed(hidden), cache
