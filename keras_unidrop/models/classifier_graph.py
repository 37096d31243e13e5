"""The classifier's head: pooling, FD-4 and one linear map."""

import math
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.models.backbone_graph import BackboneGraph
from keras_unidrop.models.ngram_scores import NgramScores
from keras_unidrop.utils.typing import Tensor

_NEVER = -1e9  # A logit that adds nothing to a sum of exponentials.


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MeanOfTokens(keras.layers.Layer):
    """Averages the real tokens' features. Its Keras mask hides rows of pure padding."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        hidden, real = inputs
        real = ops.expand_dims(ops.cast(real, hidden.dtype), -1)
        return ops.sum(hidden * (real / ops.maximum(ops.sum(real, 1, keepdims=True), 1)), 1)

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        return ops.any(ops.cast(inputs[1], "bool"), axis=1)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0][0], input_shape[0][2]

    def get_config(self) -> dict[str, Any]:
        return super().get_config()  # Keras's automatic one cannot hold a dtype policy.


@keras.saving.register_keras_serializable(package="keras_unidrop")
class SmoothMaxOfTokens(MeanOfTokens):
    """Gives each label the log-mean-exp of the real tokens' logits.

    So a few words can decide a label, however much else the text is about.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        logits, real = inputs
        real = ops.expand_dims(ops.cast(real, "bool"), -1)
        count = ops.sum(ops.cast(real, logits.dtype), axis=1)
        # One more position keeps a text of no length finite.
        logits, one_more = ops.where(real, logits, _NEVER), [[0, 0], [0, 1], [0, 0]]
        total = ops.logsumexp(ops.pad(logits, one_more, constant_values=_NEVER), axis=1)
        return ops.where(count > 0, total - ops.log(ops.maximum(count, 1)), 0.0)


class ClassifierGraph(BackboneGraph):
    """Puts the head on the backbone."""

    def __init__(self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any) -> None:
        super().__init__(arguments, rates, dtype)
        dropout = self._dropout(rates.output, "output_dropout")
        if arguments["pooling"] == "mean":
            pooling = MeanOfTokens(name="pooling", dtype=self.policy)
            pooled = pooling([self.token_features, self.is_token])  # (batch, hidden_dim)
            self.outputs = self._head(dropout(pooled))
        else:
            logits = self._head(dropout(self.token_features))  # (batch, length, classes)
            pooling = SmoothMaxOfTokens(name="pooling", dtype="float32")
            self.outputs = pooling([logits, self.is_token])
        if buckets := arguments["ngram_buckets"]:
            sizes = arguments["vocabulary_size"], buckets, arguments["special_ids"][0]
            ngrams = NgramScores(*sizes, name="ngrams", dtype="float32")
            self.outputs = ngrams(self.outputs, self.inputs["token_ids"])

    def _head(self, features: Tensor) -> Tensor:
        site = self._layer_arguments("head")
        initializer = keras.initializers.RandomNormal(stddev=0.02, seed=site.pop("seed"))
        classes = self.arguments["num_classes"]
        # At a bias of 0, every text would start with half of all labels rather than about one.
        bias = -math.log(classes) if self.arguments["multi_label"] else 0.0
        head = keras.layers.Dense(
            classes,
            kernel_initializer=initializer,
            bias_initializer=keras.initializers.Constant(bias),
            **site,
        )
        if classes > 1:
            return head(features)
        scale, offset = self.arguments["score_std"], self.arguments["score_mean"]
        rescaling = keras.layers.Rescaling(scale, offset, name="score", dtype="float32")
        rescaling.supports_masking = True
        return rescaling(head(features))
