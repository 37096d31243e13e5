"""A linear model of a text's subwords and of their neighbouring pairs, beside the Transformer."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.utils.typing import Tensor


def pair_bucket(first: Any, second: Any, buckets: int) -> Any:
    """Hashes two ids, in arrays or tensors. Stored models depend on these numbers."""
    return (first % buckets * 7919 + second * 31) % buckets


@keras.saving.register_keras_serializable(package="keras_unidrop")
class NgramScores(keras.layers.Layer):
    """Scales the logits, and adds a row of scores for each subword and each pair of neighbours.

    The rows are fitted after training, by `Classifier.blend_ngrams`. In training the logits pass
    through, as the rows already fit the training data and would leave nothing to learn.

    Args:
        vocabulary_size: The number of ids.
        buckets: The rows that pairs are hashed into.
        padding_id: The id that counts for nothing.
    """

    def __init__(self, vocabulary_size: int, buckets: int, padding_id: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.buckets = buckets
        self.padding_id = padding_id
        self.supports_masking = True

    def build(self, logits_shape: tuple) -> None:
        rows, classes = self.vocabulary_size + self.buckets, logits_shape[-1]
        self.table = self.add_weight((rows, classes), "zeros", trainable=False, name="table")
        self.bias = self.add_weight((classes,), "zeros", trainable=False, name="bias")
        self.scale = self.add_weight((), "ones", trainable=False, name="scale")

    def call(self, logits: Tensor, token_ids: Tensor, training: bool = False) -> Tensor:
        if training:
            return logits
        is_token = ops.cast(token_ids != self.padding_id, logits.dtype)
        pairs = pair_bucket(token_ids[:, :-1], token_ids[:, 1:], self.buckets)
        rows = ops.concatenate([token_ids, self.vocabulary_size + pairs], axis=1)
        counts = ops.concatenate([is_token, is_token[:, 1:]], axis=1)  # (batch, 2 * length - 1)
        scores = ops.sum(ops.take(self.table, rows, axis=0) * ops.expand_dims(counts, -1), axis=1)
        length = ops.maximum(ops.sum(is_token, axis=1, keepdims=True), 1)
        return self.scale * logits + scores / ops.sqrt(length) + self.bias

    def compute_output_spec(self, logits: Tensor, token_ids: Tensor, training: bool = False) -> Any:
        return keras.KerasTensor(logits.shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        names = ("vocabulary_size", "buckets", "padding_id")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
