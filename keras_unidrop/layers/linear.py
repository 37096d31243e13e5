"""The linear map inside attention and the feed-forward network."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from keras_unidrop.dropout.layer_drop import KEPT
from keras_unidrop.dropout.noise import sublayer_arguments
from keras_unidrop.utils.backend import is_cpu_graph
from keras_unidrop.utils.typing import Tensor

# A smaller product takes less time in a whole run than its branch takes to compile.
_SMALLEST_SKIPPED_KERNEL = 128 * 128

# While this is set, the operands of each product are rounded to bfloat16, and this function
# multiplies them. All else stays float32. The training step sets it for mixed precision.
BFLOAT16_MATMUL: ContextVar[Callable | None] = ContextVar("bfloat16_matmul", default=None)


def project(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies the last axis by `kernel` as one plain matrix product, however many lead it.

    Inside a dropped layer it returns zeros, at no cost. One branch around the whole layer would
    have to hand every intermediate value to the backward pass, which keeps XLA from fusing them.
    A product's operands are in memory anyway. There is no branch on a GPU, which would wait for the
    host at each, or outside a graph, where the weights in a branch not taken would get no gradient.
    """
    rows, kernel = ops.reshape(inputs, (-1, inputs.shape[-1])), ops.convert_to_tensor(kernel)
    matmul, dtype = BFLOAT16_MATMUL.get() or ops.matmul, rows.dtype
    if is_rounded := BFLOAT16_MATMUL.get() is not None:
        rows, kernel = ops.cast(rows, "bfloat16"), ops.cast(kernel, "bfloat16")
    needed, units = KEPT.get(), kernel.shape[-1]
    is_large = math.prod(kernel.shape) >= _SMALLEST_SKIPPED_KERNEL
    if needed is not None and is_large and is_cpu_graph():
        shape = (ops.shape(rows)[0], units)
        product = ops.cond(
            needed, lambda: matmul(rows, kernel), lambda: ops.zeros(shape, rows.dtype)
        )
    else:
        product = matmul(rows, kernel)
    product = ops.cast(product, dtype) if is_rounded else product
    return ops.reshape(product, (*ops.shape(inputs)[:-1], units))


class Linear(keras.layers.Dense):
    """`keras.layers.Dense` through `project`, whose gradient is one matrix product too."""

    def __init__(self, owner: keras.layers.Layer, name: str, input_dim: int, units: int) -> None:
        """Builds the map, with its `owner`'s dtype policy and `use_bias`, and a seed of its own."""
        options = sublayer_arguments(owner, name)
        initializer = keras.initializers.GlorotUniform(options.pop("seed"))
        super().__init__(units, use_bias=owner.use_bias, kernel_initializer=initializer, **options)
        self.build((None, input_dim))

    def call(self, inputs: Tensor) -> Tensor:
        if self.lora_enabled:  # With `self.kernel`, the sum, the gradient would be a whole matrix.
            frozen = next(weight for weight in self.weights if weight.name == "kernel")
            change = project(project(inputs, self.lora_kernel_a), self.lora_kernel_b)
            product = project(inputs, frozen) + change * (self.lora_alpha / self.lora_rank)
        else:
            product = project(inputs, self.kernel)
        return product + self.bias if self.use_bias else product

    def quantize(self, mode: Any = None, type_check: bool = True, config: Any = None) -> None:
        # Keras passes over subclasses, which may compute something else. This one does not.
        super().quantize(mode, type_check=False, config=config)
