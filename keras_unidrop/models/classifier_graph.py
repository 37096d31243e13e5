"""The classifier's functional graph. Its embeddings are BERT's, so that BERT's weights fit."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_unidrop import layers
from keras_unidrop.config import UniDropConfig
from keras_unidrop.layers.replica import Tensor
from keras_unidrop.models.graph import Graph


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TextParts(keras.layers.Layer):
    """Returns each token's type, whether it is real, and its sentence, with 0 for padding."""

    def __init__(self, padding_id: int, num_types: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.padding_id = padding_id
        self.num_types = num_types

    def call(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list[Tensor]:
        real = ops.cast(ops.not_equal(token_ids, self.padding_id), "int32")
        types = ops.zeros_like(real) if type_ids is None else ops.cast(type_ids, "int32")
        return [ops.minimum(types, self.num_types - 1), real, (types + 1) * real]

    def compute_output_spec(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list:
        return [keras.KerasTensor(token_ids.shape, "int32") for _ in range(3)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "padding_id": self.padding_id, "num_types": self.num_types}


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MeanOfTokens(keras.layers.Layer):
    """Averages the real tokens' features. Its Keras mask hides rows of pure padding."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        hidden, real = inputs
        real = ops.cast(real, hidden.dtype)[..., None]
        return ops.sum(hidden * (real / ops.maximum(ops.sum(real, 1, keepdims=True), 1)), 1)

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        return ops.any(ops.cast(inputs[1], "bool"), axis=1)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0][0], input_shape[0][2]


class ClassifierGraph(Graph):
    """Wires the layers together from `TransformerClassifier`'s arguments."""

    def __init__(self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any) -> None:
        super().__init__(arguments, rates, dtype)
        self.inputs = {
            name: keras.Input((None,), dtype="int32", name=name, optional=name == "type_ids")
            for name in ("token_ids", "type_ids")
        }
        hidden, real = self._embed(*self.inputs.values())  # (batch, length, hidden_dim)
        heads_per_layer = [arguments["num_heads"]] * arguments["num_encoder_layers"]
        for index, weights in enumerate(self._head_weights(heads_per_layer, real)):
            layer = self._block(layers.TransformerEncoder, "encoder", index)
            hidden = layer(hidden, segment_ids=real, head_weights=weights)
        hidden = self._final_norm(hidden, "encoder_norm")
        pooled = MeanOfTokens(name="pooling", dtype=self.policy)([hidden, real])
        self.outputs = self._predict(self._dropout(rates.output, "output_dropout")(pooled))

    def _embed(self, ids: Tensor, type_ids: Tensor) -> tuple[Tensor, Tensor]:
        arguments = self.arguments
        parts = TextParts(arguments["special_ids"][0], arguments["num_types"], name="parts")
        types, real, sentences = parts(ids, type_ids)
        hidden = self._table("embedding", arguments["vocabulary_size"])(ids)
        hidden = self._word_dropout("source", arguments["special_ids"])(hidden, ids, sentences)
        hidden = layers.PositionEmbedding(
            learned=True, max_length=arguments["max_positions"], **self._site("positions")
        )(hidden, real)
        kinds = self._table("type_embedding", arguments["num_types"])(types)
        hidden = keras.layers.Add(name="sum", dtype=self.policy)([hidden, kinds])
        hidden = self._norm("embedding_norm")(hidden)
        return self._dropout(self.rates.residual, "embedding_dropout")(hidden), real

    def _table(self, name: str, rows: int) -> keras.layers.Layer:
        site, width = self._site(name), self.arguments["hidden_dim"]
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5, seed=site.pop("seed"))
        return keras.layers.Embedding(rows, width, initializer, **site)

    def _predict(self, features: Tensor) -> Tensor:
        site = self._site("head")
        initializer = keras.initializers.RandomNormal(stddev=0.02, seed=site.pop("seed"))
        head = keras.layers.Dense(
            self.arguments["num_classes"], kernel_initializer=initializer, **site
        )
        if self.arguments["num_classes"] > 1:
            return head(features)
        scale, offset = self.arguments["score_std"], self.arguments["score_mean"]
        rescaling = keras.layers.Rescaling(scale, offset, name="score", dtype="float32")
        rescaling.supports_masking = True
        return rescaling(head(features))
