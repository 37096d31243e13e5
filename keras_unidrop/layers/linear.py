"""The linear map inside attention and the feed-forward network."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.layers.replica import Tensor


def project(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies the last axis by `kernel` as one plain matrix product, however many lead it."""
    rows = ops.reshape(inputs, (-1, inputs.shape[-1]))
    return ops.reshape(ops.matmul(rows, kernel), (*ops.shape(inputs)[:-1], kernel.shape[-1]))


class Linear(keras.layers.Layer):
    """`keras.layers.Dense` through `project`, whose gradient is one matrix product too."""

    def __init__(self, input_dim: int, units: int, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        initializer = keras.initializers.GlorotUniform(seed)
        self.kernel = self.add_weight((input_dim, units), initializer, name="kernel")
        self.bias = self.add_weight((units,), "zeros", name="bias")
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        return project(inputs, self.kernel) + self.bias
