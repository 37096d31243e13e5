"""Replaces each dropout's random mask by a given tensor.

The loss can then be differentiated by that tensor, which is how `analysis.penalties` works.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import keras

from keras_unidrop.utils.typing import Tensor

# Takes a dropout layer and its inputs. Returns the mask to use, or `None` for no dropout.
MaskSource = Callable[..., Tensor | None]

_source: contextvars.ContextVar[MaskSource | None] = contextvars.ContextVar("masks", default=None)


@contextlib.contextmanager
def override_masks(source: MaskSource) -> Iterator[None]:
    """Has each dropout layer that is called without training multiply by what `source` returns."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def overriding_mask(layer: keras.layers.Layer, *inputs: Tensor) -> Tensor | None:
    """Returns the mask that `layer` is to use, and `None` outside `override_masks`."""
    source = _source.get()
    return None if source is None else source(layer, *inputs)
