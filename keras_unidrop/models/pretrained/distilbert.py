"""DistilBERT (Sanh et al., 2019): BERT under other names, and without token types."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from keras_unidrop.models.pretrained.bert import BertConverter
from keras_unidrop.models.pretrained.converter import WeightLink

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
