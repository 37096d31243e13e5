"""What the encoder and decoder layers share: their arguments and the residual connection."""

from collections.abc import Callable
from typing import Any

import keras

from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.layers.attention import MultiHeadAttention
from keras_unidrop.layers.feature_dropout import FeatureDropout
from keras_unidrop.layers.feed_forward import FeedForward
from keras_unidrop.layers.noise import sublayer_arguments
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor

_USUAL_RESIDUAL = 0.1


class Residual(keras.layers.Layer):
    """The norm, the dropout and the sum around one sub-layer."""

    def __init__(self, block: "Block", width: int, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.normalize_first = block.normalize_first
        self.norm = keras.layers.LayerNormalization(
            epsilon=block.layer_norm_epsilon, dtype=self.dtype_policy, name="norm"
        )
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


class Block(keras.layers.Layer):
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
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        if unidrop is not None:
            rates = as_config(unidrop).with_defaults(residual=_USUAL_RESIDUAL)
            if any(
                (
                    dropout,
                    attention_dropout,
                    activation_dropout,
                    qkv_dropout,
                    head_dropout,
                    head_schedule,
                )
            ):
                raise ValueError("Give the rates either in `unidrop` or one by one, not both.")
            dropout, attention_dropout = rates.residual or 0.0, rates.attention
            activation_dropout, qkv_dropout = rates.activation, rates.qkv
            head_dropout, head_schedule = rates.head, rates.head_schedule
        self.dropout = checks.check_rate("dropout", dropout)
        self.normalize_first = checks.check_flag("normalize_first", normalize_first)
        self.layer_norm_epsilon = checks.check_number("layer_norm_epsilon", layer_norm_epsilon)
        self.seed = seed
        self.self_attention = MultiHeadAttention(
            num_heads,
            attention_dropout=attention_dropout,
            qkv_dropout=qkv_dropout,
            head_dropout=head_dropout,
            head_schedule=head_schedule,
            **sublayer_arguments(self, "self_attention"),
        )
        self.feed_forward = FeedForward(
            intermediate_dim,
            activation=activation,
            activation_dropout=activation_dropout,
            **sublayer_arguments(self, "feed_forward"),
        )

    def build(self, inputs_shape: tuple) -> None:
        self.self_attention.build(inputs_shape)
        self.feed_forward.build(inputs_shape)
        width = inputs_shape[-1]
        self.self_residual = Residual(self, width, **sublayer_arguments(self, "self_residual"))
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
        return {
            **super().get_config(),
            **self._attention_config(),
            **{
                k: feed_forward[k] for k in ("intermediate_dim", "activation", "activation_dropout")
            },
            "dropout": self.dropout,
            "normalize_first": self.normalize_first,
            "layer_norm_epsilon": self.layer_norm_epsilon,
            "seed": self.seed,
        }
