"""Feature dropout: FD-1 to FD-4 and the Transformer's own dropout."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.dropout.noise import NoiseLayer, element_bits, overriding_mask, survives
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class FeatureDropout(NoiseLayer):
    """Zeroes each element with probability `rate` and scales the rest by `1 / (1 - rate)`.

    Unlike `keras.layers.Dropout`, it draws a different mask on each replica and saves its
    place in the noise with the model. Its masks are also cheaper under XLA. A Keras mask
    passes through.

    Args:
        rate: The probability of dropping an element, in [0, 1).
        seed: Makes the masks repeatable.

    Example:

    ```python
    ud.layers.FeatureDropout(0.1)(keras.ops.ones((2, 8)), training=True)
    ```

    Reference: Wu et al., 2021, https://arxiv.org/abs/2104.04946
    """

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed=seed, **kwargs)
        self.rate = checks.check_rate("rate", rate)
        self.built = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if self.rate == 0:
            return inputs
        if not training:
            factors = overriding_mask(self, inputs)
            return inputs if factors is None else inputs * factors
        bits = element_bits(self.next_key(), ops.shape(inputs))
        scaled = inputs * (1 / (1 - self.rate))
        return ops.where(survives(bits, self.rate), scaled, ops.zeros((), inputs.dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate}
