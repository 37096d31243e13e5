"""A long text as several windows, which pass through the encoder as rows of their own."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.utils.typing import Tensor


def _clip(size: Any, largest: int) -> Any:
    """Brings an axis's size into [1, largest]. One that is known while tracing stays a number."""
    return min(max(size, 1), largest) if isinstance(size, int) else ops.clip(size, 1, largest)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class SplitIntoWindows(keras.layers.Layer):
    """Turns `(batch, length)` ids and types into `(batch * windows, at most size)`.

    Each window gets its own start and end id, as the encoder saw them in pretraining. A window
    behind a text's end is all padding.

    Args:
        size: The most ids in a window, these two included.
        special_ids: The padding, the start and the end id.
    """

    def __init__(self, size: int, special_ids: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.special_ids = tuple(special_ids)

    def call(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list[Tensor]:
        padding, start, end = self.special_ids
        body = self._cut(token_ids, padding)
        first, last = body[:, :1], body[:, -1:]
        starts = ops.where(first != padding, start, first)
        ends = ops.where(ops.logical_and(last != padding, last != end), end, 0 * last + padding)
        types = 0 * body if type_ids is None else self._cut(type_ids, 0)
        return [
            ops.concatenate([starts, body, ends], axis=1),
            ops.concatenate([types[:, :1], types, types[:, -1:]], axis=1),
        ]

    def _cut(self, rows: Tensor, padding: int) -> Tensor:
        rows = rows[:, 1:]  # Less the text's own start id.
        length = ops.shape(rows)[1]
        step = _clip(length, self.size - 2)
        rows = ops.pad(rows, [[0, 0], [0, -length % step]], constant_values=padding)
        return ops.reshape(rows, (-1, step))

    def compute_output_spec(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list:
        return [keras.KerasTensor((None, None), "int32") for _ in range(2)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size, "special_ids": self.special_ids}


@keras.saving.register_keras_serializable(package="keras_unidrop")
class JoinWindows(keras.layers.Layer):
    """Lays each text's windows end to end again: their features, and which tokens are real."""

    def call(self, features: Tensor, is_token: Tensor, token_ids: Tensor) -> list[Tensor]:
        batch = ops.shape(token_ids)[0]
        rows, width = ops.shape(is_token)[0], ops.shape(is_token)[1]
        # -1 cannot stand for the length, as a batch may be empty.
        length = rows * width // _clip(batch, 2**31 - 1)
        return [
            ops.reshape(features, (batch, length, features.shape[-1])),
            ops.reshape(is_token, (batch, length)),
        ]

    def compute_output_spec(self, features: Tensor, is_token: Tensor, token_ids: Tensor) -> list:
        return [
            keras.KerasTensor((None, None, features.shape[-1]), features.dtype),
            keras.KerasTensor((None, None), is_token.dtype),
        ]

    def get_config(self) -> dict[str, Any]:
        return super().get_config()  # Keras's automatic one cannot hold a dtype policy.
