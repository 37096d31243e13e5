"""BERT (Devlin et al., 2019), and the encoders with its layout."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from keras_unidrop.models.pretrained.converter import Converter, WeightLink, links_of

_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_encoder_layers": "num_hidden_layers",
    "hidden_dim": "hidden_size",
    "intermediate_dim": "intermediate_size",
    "num_heads": "num_attention_heads",
    "max_positions": "max_position_embeddings",
    "num_types": "type_vocab_size",
}
_BLOCK = {
    "attention.self.query": "self_attention.query_dense",
    "attention.self.key": "self_attention.key_dense",
    "attention.self.value": "self_attention.value_dense",
    "attention.output.dense": "self_attention.output_dense",
    "attention.output.LayerNorm": "self_residual.norm",
    "intermediate.dense": "feed_forward.inner_dense",
    "output.dense": "feed_forward.output_dense",
    "output.LayerNorm": "feed_residual.norm",
}
# The heads of other tasks, and index buffers that are no weights.
_NOT_THE_ENCODER = re.compile(
    r"(cls|lm_head|pooler|classifier|qa_outputs)\..*|embeddings\.(position|token_type)_ids"
)


class BertConverter(Converter):
    """A post-norm encoder with learned positions and token types."""

    prefix = "bert."  # What a model with a task's head puts before the encoder's names.
    has_types = True  # If not, the one row of our table of types starts at zero.

    def first_position(self) -> int:
        """Returns the row of the position table that a text's first token gets."""
        return 0

    def arguments(self) -> dict[str, Any]:
        config = self.config
        self.require(
            position_embedding_type="absolute", is_decoder=False, add_cross_attention=False
        )
        return {
            **self.sizes(_SIZES),
            "max_positions": config["max_position_embeddings"] - self.first_position(),
            "activation": self.activation(config.get("hidden_act", "gelu")),
            "layer_norm_epsilon": config.get("layer_norm_eps", 1e-12),
            "normalize_first": False,
        }

    def own_dropouts(self) -> dict[str, float]:
        return {
            "residual": self.config.get("hidden_dropout_prob", 0.1),
            "attention": self.config.get("attention_probs_dropout_prob", 0.1),
        }

    def standard_name(self, name: str) -> str | None:
        name = name.removeprefix(self.prefix).replace(".gamma", ".weight").replace(".beta", ".bias")
        return None if _NOT_THE_ENCODER.fullmatch(name) else name

    def weights(self, model: keras.Model) -> Iterator[WeightLink]:
        def table(theirs: str, ours: str) -> tuple[str, keras.Variable]:
            return f"embeddings.{theirs}_embeddings.weight", model.get_layer(ours).weights[0]

        yield WeightLink(*table("word", "embedding"))
        yield WeightLink(*table("position", "positions"), lambda t: t[self.first_position() :])
        types = WeightLink(*table("token_type", "type_embedding"))
        yield types if self.has_types else types._replace(name=None)
        for name, weight in zip(
            ("weight", "bias"), model.get_layer("embedding_norm").weights, strict=True
        ):
            yield WeightLink(f"embeddings.LayerNorm.{name}", weight)
        for index in range(self.config["num_hidden_layers"]):
            block = model.get_layer(f"encoder_{index}").layer
            yield from links_of(block, _BLOCK, f"encoder.layer.{index}.")


class RobertaConverter(BertConverter):
    """BERT, except that positions count from the id after the padding's."""

    prefix = "roberta."

    def first_position(self) -> int:
        padding = self.config.get("pad_token_id")
        return (1 if padding is None else padding) + 1


class MPNetConverter(BertConverter):
    """RoBERTa's positions, and also relative ones (Song et al., 2020)."""

    prefix = "mpnet."
    has_types = False

    def __init__(self, config: dict[str, Any], path: Path) -> None:
        super().__init__({**config, "type_vocab_size": 1}, path)

    def first_position(self) -> int:
        return 2

    def arguments(self) -> dict[str, Any]:
        self.require(relative_attention_num_buckets=32)  # It never uses another number.
        return {**super().arguments(), "architecture": {"relative_buckets": 32}}

    def standard_name(self, name: str) -> str | None:
        berts = {"q": "self.query", "k": "self.key", "v": "self.value", "o": "output.dense"}
        name = re.sub(r"attn\.([qkvo])\b", lambda found: berts[found[1]], name)
        name = name.replace("attention.LayerNorm", "attention.output.LayerNorm")
        return super().standard_name(name)

    def weights(self, model: keras.Model) -> Iterator[WeightLink]:
        yield from super().weights(model)
        table = model.get_layer("encoder_position_bias").table
        yield WeightLink("encoder.relative_attention_bias.weight", table)


# BERT's name for each of DistilBERT's.
_CONFIG_KEYS = {
    "n_layers": "num_hidden_layers",
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_WEIGHT_NAMES = {
    "transformer.layer": "encoder.layer",
    "q_lin": "self.query",
    "k_lin": "self.key",
    "v_lin": "self.value",
    "out_lin": "output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}
_OWN_HEADS = re.compile(r"(vocab_\w+|pre_classifier)\..*")


class DistilBertConverter(BertConverter):
    """Renames everything to BERT's names."""

    prefix = "distilbert."
    has_types = False

    def __init__(self, config: dict[str, Any], path: Path) -> None:
        renamed = {_CONFIG_KEYS.get(key, key): value for key, value in config.items()}
        super().__init__({**renamed, "type_vocab_size": 1}, path)

    def standard_name(self, name: str) -> str | None:
        if _OWN_HEADS.fullmatch(name):
            return None
        for own, berts in _WEIGHT_NAMES.items():
            name = name.replace(own, berts)
        return super().standard_name(name)
