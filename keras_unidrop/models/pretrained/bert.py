"""BERT (Devlin et al., 2019), and the encoders with its layout."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.layers.feed_forward import GELU_TANH
from keras_unidrop.models.pretrained.converter import Converter, WeightLink

_ACTIVATIONS = {
    **{name: name for name in ("gelu", "relu", "silu")},
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), GELU_TANH),
    "swish": "silu",
}
_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_encoder_layers": "num_hidden_layers",
    "hidden_dim": "hidden_size",
    "intermediate_dim": "intermediate_size",
    "num_heads": "num_attention_heads",
    "max_positions": "max_position_embeddings",
    "num_types": "type_vocab_size",
}
# Other values of these keys make a variant that our layers do not compute.
_USUAL = {"position_embedding_type": "absolute", "is_decoder": False, "add_cross_attention": False}
# The heads of other tasks, and index buffers that are no weights.
_NOT_THE_ENCODER = re.compile(
    r"(cls|lm_head|pooler|classifier|qa_outputs)\..*|embeddings\.(position|token_type)_ids"
)


class BertConverter(Converter):
    """A post-norm encoder with learned positions and token types."""

    prefix = "bert."  # What a model with a task's head puts before the encoder's names.

    def first_position(self) -> int:
        """Returns the row of the position table that a text's first token gets."""
        return 0

    def arguments(self) -> dict[str, Any]:
        config = self.config
        activation = config.get("hidden_act", "gelu")
        unusual = {k: config[k] for k, usual in _USUAL.items() if config.get(k, usual) != usual}
        if activation not in _ACTIVATIONS:
            unusual["hidden_act"] = activation
        if unusual:
            raise InputError(f"{self.path} is a variant that is not supported: it has {unusual}.")
        if missing := [key for key in _SIZES.values() if not isinstance(config.get(key), int)]:
            raise InputError(f"{self.path} lacks {', '.join(missing)}.")
        return {
            **{ours: config[theirs] for ours, theirs in _SIZES.items()},
            "max_positions": config["max_position_embeddings"] - self.first_position(),
            "activation": _ACTIVATIONS[activation],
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

    def weights(self, backbone: keras.Model) -> Iterator[WeightLink]:
        def table(theirs: str, ours: str) -> tuple[str, keras.Variable]:
            return f"embeddings.{theirs}_embeddings.weight", backbone.get_layer(ours).weights[0]

        yield WeightLink(*table("word", "embedding"))
        yield WeightLink(*table("position", "positions"), lambda t: t[self.first_position() :])
        yield WeightLink(*table("token_type", "type_embedding"))
        for name, layer in self._layers(backbone):
            scale, bias = layer.weights
            # PyTorch keeps a linear map as (outputs, inputs). A norm's vector stays as it is.
            yield WeightLink(f"{name}.weight", scale, np.transpose)
            yield WeightLink(f"{name}.bias", bias)

    def _layers(self, backbone: keras.Model) -> Iterator[tuple[str, keras.layers.Layer]]:
        """Yields the linear maps and the norms, under their names in the file."""
        yield "embeddings.LayerNorm", backbone.get_layer("embedding_norm")
        for index in range(self.config["num_hidden_layers"]):
            block = backbone.get_layer(f"encoder_{index}").layer
            inside = {
                "attention.self.query": block.self_attention.query_dense,
                "attention.self.key": block.self_attention.key_dense,
                "attention.self.value": block.self_attention.value_dense,
                "attention.output.dense": block.self_attention.output_dense,
                "attention.output.LayerNorm": block.self_residual.norm,
                "intermediate.dense": block.feed_forward.inner_dense,
                "output.dense": block.feed_forward.output_dense,
                "output.LayerNorm": block.feed_residual.norm,
            }
            yield from ((f"encoder.layer.{index}.{name}", part) for name, part in inside.items())


class RobertaConverter(BertConverter):
    """BERT, except that positions count from the id after the padding's."""

    prefix = "roberta."

    def first_position(self) -> int:
        padding = self.config.get("pad_token_id")
        return (1 if padding is None else padding) + 1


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
    """Renames everything to BERT's names. The one row of our type table starts at zero."""

    prefix = "distilbert."

    def __init__(self, config: dict[str, Any], path: Path) -> None:
        renamed = {_CONFIG_KEYS.get(key, key): value for key, value in config.items()}
        super().__init__({**renamed, "type_vocab_size": 1}, path)

    def standard_name(self, name: str) -> str | None:
        if _OWN_HEADS.fullmatch(name):
            return None
        for own, berts in _WEIGHT_NAMES.items():
            name = name.replace(own, berts)
        return super().standard_name(name)

    def weights(self, backbone: keras.Model) -> Iterator[WeightLink]:
        for link in super().weights(backbone):
            yield link._replace(name=None) if "token_type" in str(link.name) else link
