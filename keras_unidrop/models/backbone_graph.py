"""The encoder backbone, without a head. Its embeddings are BERT's, so that BERT's weights fit."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_unidrop import layers
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.models.graph import Graph
from keras_unidrop.models.windows import JoinWindows, SplitIntoWindows
from keras_unidrop.utils.typing import Tensor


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


class BackboneGraph(Graph):
    """Wires the embeddings and the encoder's layers together. A subclass adds a head.

    Attributes:
        token_features: The last layer's output, `(batch, length, hidden_dim)`.
        is_token: `(batch, length)`, 1 for a token and 0 for padding.
    """

    def __init__(self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any) -> None:
        super().__init__(arguments, rates, dtype)
        self.inputs = {
            name: keras.Input((None,), dtype="int32", name=name, optional=name == "type_ids")
            for name in ("token_ids", "type_ids")
        }
        ids, types = self.inputs.values()
        if window := arguments["window"]:
            split = SplitIntoWindows(window, arguments["special_ids"][:3], name="split_windows")
            ids, types = split(ids, types)
        hidden, real = self._embed(ids, types)  # (batch, length, hidden_dim)
        heads_per_layer = [arguments["num_heads"]] * arguments["num_encoder_layers"]
        for index, weights in enumerate(self._head_weights(heads_per_layer, real)):
            layer = self._block(layers.TransformerEncoder, "encoder", index)
            hidden = layer(hidden, segment_ids=real, head_weights=weights)
        hidden = self._final_norm(hidden, "encoder_norm")
        if window:
            join = JoinWindows(name="join_windows", dtype=self.policy)
            hidden, real = join(hidden, real, self.inputs["token_ids"])
        self.token_features, self.is_token = hidden, real

    def _embed(self, ids: Tensor, type_ids: Tensor) -> tuple[Tensor, Tensor]:
        arguments = self.arguments
        parts = TextParts(arguments["special_ids"][0], arguments["num_types"], name="parts")
        types, real, sentences = parts(ids, type_ids)
        hidden = self._table("embedding", arguments["vocabulary_size"])(ids)
        hidden = self._word_dropout("source", arguments["special_ids"])(hidden, ids, sentences)
        hidden = layers.PositionEmbedding(
            learned=True,
            max_length=arguments["max_positions"],
            **self._layer_arguments("positions"),
        )(hidden, real)
        kinds = self._table("type_embedding", arguments["num_types"])(types)
        hidden = keras.layers.Add(name="sum", dtype=self.policy)([hidden, kinds])
        hidden = self._norm("embedding_norm")(hidden)
        return self._dropout(self.rates.residual, "embedding_dropout")(hidden), real

    def _table(self, name: str, rows: int) -> keras.layers.Layer:
        site, width = self._layer_arguments(name), self.arguments["hidden_dim"]
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5, seed=site.pop("seed"))
        return keras.layers.Embedding(rows, width, initializer, **site)
