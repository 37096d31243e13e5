"""Reading the Keras mask that a tensor carries, on any backend."""

from typing import Any

import keras

from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.typing import Tensor


class _MaskReader(keras.layers.Layer):
    """Keras hands a layer its input's mask, wherever the backend keeps it."""

    def call(self, inputs: Tensor, mask: Any = None) -> Any:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Any = None) -> None:
        return None


def mask_of(tensor: Tensor) -> Tensor | None:
    """Returns the mask, or `None`."""
    if keras.config.backend() == "jax":  # Its arrays take no attributes.
        return _MaskReader(name="mask_reader", autocast=False)(tensor)
    return keras_internals.mask_of(tensor)
