"""One layer of the Transformer's decoder."""

import keras
from keras import ops

from keras_unidrop.layers.attention import Cache, MultiHeadAttention
from keras_unidrop.layers.block import Block, Residual
from keras_unidrop.layers.noise import sublayer_arguments
from keras_unidrop.layers.segments import resolve_segments
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TransformerDecoder(Block):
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
            self.cross_attention = MultiHeadAttention(
                **self._attention_config(), **sublayer_arguments(self, "cross_attention")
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
    ) -> tuple[Tensor, Cache]:
        """Decodes one position, given the keys and values of the earlier ones.

        Args:
            inputs: `(batch, beams, width)`: the newest position of each hypothesis.
            cache: What the previous step returned, with `batch * beams` rows. `None` at first.
            context_cache: `cross_attention.project_context(context)`, with `batch` rows. A
                sentence's beams share it, as if they were its query positions.
            context_mask: `(batch, context_length)`, false for padding.

        Returns:
            The outputs, shaped like `inputs`, and the cache for the next step.
        """
        newest = ops.reshape(self.self_residual.enter(inputs), (-1, 1, inputs.shape[-1]))
        cache = self.self_attention.project_context(newest, cache)
        update = ops.reshape(self.self_attention.attend(newest, cache), ops.shape(inputs))
        hidden = self.self_residual.leave(inputs, update)
        if context_cache is not None:
            allowed = None if context_mask is None else context_mask[:, None, :]
            query = self.cross_residual.enter(hidden)
            update = self.cross_attention.attend(query, context_cache, allowed)
            hidden = self.cross_residual.leave(hidden, update)
        return self._feed(hidden), cache
