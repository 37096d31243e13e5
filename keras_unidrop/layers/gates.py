"""Putting chosen factors in place of the dropouts' noise, to differentiate the loss by them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import keras

from keras_unidrop.layers.replica import Tensor

Gates = Callable[..., Tensor | None]

_gates: contextvars.ContextVar[Gates | None] = contextvars.ContextVar("gates", default=None)


@contextlib.contextmanager
def gated(gates: Gates) -> Iterator[None]:
    """Has each dropout layer that is called without training multiply by what `gates` returns."""
    token = _gates.set(gates)
    try:
        yield
    finally:
        _gates.reset(token)


def gate(layer: keras.layers.Layer, *tensors: Tensor) -> Tensor | None:
    """Returns the factor for what `layer` could drop, and `None` outside `gated`."""
    gates = _gates.get()
    return None if gates is None else gates(layer, *tensors)
