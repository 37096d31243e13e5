"""One layer of the Transformer's encoder."""

import keras

from keras_unidrop.layers.block import Block
from keras_unidrop.layers.segments import resolve_segments
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TransformerEncoder(Block):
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
        seed: Makes the initial weights and the noise repeatable.

    Call arguments:
        inputs: `(batch, length, width)`.
        segment_ids: `(batch, length)`, for rows that hold several sentences. 0 is padding.
        attention_mask: `(batch, length, length)`, true where attention is allowed.
        head_weights: `(num_heads,)`, multiplied into the heads' outputs.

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
    ) -> Tensor:
        update = self.self_attention(
            self.self_residual.enter(inputs),
            attention_mask=attention_mask,
            segment_ids=resolve_segments(segment_ids, mask, inputs_mask),
            head_weights=head_weights,
            training=training,
        )
        return self._feed(self.self_residual.leave(inputs, update, training), training)
