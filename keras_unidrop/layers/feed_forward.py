"""The position-wise feed-forward network, with FD-2."""

from collections.abc import Callable
from typing import Any

import keras

from keras_unidrop.dropout.features import FeatureDropout
from keras_unidrop.dropout.noise import sublayer_arguments
from keras_unidrop.layers.linear import Linear
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor

GELU_TANH = "gelu_tanh"  # An activation that Keras has no name for.


@keras.saving.register_keras_serializable(package="keras_unidrop")
def gelu_tanh(inputs: Tensor) -> Tensor:
    """GELU's approximation by tanh, which some pretrained encoders were trained with."""
    return keras.activations.gelu(inputs, approximate=True)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class FeedForward(keras.layers.Layer):
    """Two linear maps with an activation and FD-2 between them. A Keras mask passes through.

    Args:
        intermediate_dim: The width between the two maps. The output has the input's width.
        activation: A Keras activation, its name, or `"gelu_tanh"`.
        activation_dropout: FD-2, after the activation.
        gated: Whether a third map of the input multiplies the activations (Shazeer, 2020).
        use_bias: Whether the maps have biases.
        seed: Makes the initial weights and the noise repeatable.

    Example:

    ```python
    ud.layers.FeedForward(64, activation_dropout=0.1)(keras.ops.ones((2, 5, 16)), training=True)
    ```

    Reference: Vaswani et al., 2017, https://arxiv.org/abs/1706.03762
    """

    def __init__(
        self,
        intermediate_dim: int,
        *,
        activation: str | Callable = "relu",
        activation_dropout: float = 0.0,
        gated: bool = False,
        use_bias: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.intermediate_dim = checks.check_integer("intermediate_dim", intermediate_dim)
        self.activation = (
            gelu_tanh if activation == GELU_TANH else keras.activations.get(activation)
        )
        self.activation_dropout = checks.check_rate("activation_dropout", activation_dropout)
        self.gated = checks.check_flag("gated", gated)
        self.use_bias = checks.check_flag("use_bias", use_bias)
        self.seed = seed
        self.drop_activations = FeatureDropout(
            activation_dropout, **sublayer_arguments(self, "drop_activations")
        )

    def build(self, input_shape: tuple) -> None:
        width = input_shape[-1]
        self.inner_dense = Linear(self, "inner", width, self.intermediate_dim)
        if self.gated:
            self.gate_dense = Linear(self, "gate", width, self.intermediate_dim)
        self.output_dense = Linear(self, "output", self.intermediate_dim, width)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        hidden = self.activation(self.inner_dense(inputs))
        if self.gated:
            hidden = hidden * self.gate_dense(inputs)
        return self.output_dense(self.drop_activations(hidden, training=training))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "intermediate_dim": self.intermediate_dim,
            "activation": keras.activations.serialize(self.activation),
            "activation_dropout": self.activation_dropout,
            "gated": self.gated,
            "use_bias": self.use_bias,
            "seed": self.seed,
        }
