"""A `Transformer`'s weights in CTranslate2's layout."""

import importlib
from types import ModuleType
from typing import Any

import keras
import numpy as np

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.models import Transformer
from keras_unidrop.tokens import END_ID, START_ID, UNKNOWN_ID

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "silu": "SWISH", "swish": "SWISH"}
# Which of our maps each of its maps joins.
_SELF_ATTENTION = (("query", "key", "value"), ("output",))
_CROSS_ATTENTION = (("query",), ("key", "value"), ("output",))


def library(part: str = "") -> ModuleType:
    """Imports CTranslate2, or a part of it."""
    try:
        return importlib.import_module(f"ctranslate2{part}")
    except ModuleNotFoundError:
        raise MissingExtraError("The CTranslate2 format", "ctranslate2") from None


def specification(model: Transformer, tokenizer: Tokenizer, positions: int) -> Any:
    """Returns the model as CTranslate2 saves it, for sentences of at most `positions` ids."""
    specs, config = library(".specs"), model.get_config()
    if any("quantize" in own for own in config.get("layer_changes", {}).values()):
        raise InputError('CTranslate2 needs the model before `quantize`. Use quantization="int8".')
    if not isinstance(config["activation"], str) or config["activation"] not in _ACTIVATIONS:
        raise InputError(
            f"CTranslate2 has no activation {config['activation']!r}. It takes relu, gelu and silu."
        )
    spec = specs.TransformerSpec.from_config(
        (config["num_encoder_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        pre_norm=config["normalize_first"],
        activation=specs.Activation[_ACTIVATIONS[config["activation"]]],
    )
    (table,) = model.get_layer("embedding").get_weights()
    for place in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        place.weight = table.copy()  # It stores equal weights once, and quantizes them in place.
    for stack, side in (("encoder", "source"), ("decoder", "target")):
        place = getattr(spec, stack)
        # Its own sinusoids are laid out differently, and start at position 1.
        zeros = np.zeros((1, positions, config["hidden_dim"]), "float32")
        place.position_encodings.encodings = np.array(
            model.get_layer(f"{side}_positions")(zeros)[0]
        )
        if config["normalize_first"]:
            _set_norm(place.layer_norm, model.get_layer(f"{stack}_norm"))
        for index, layer in enumerate(place.layer):
            _set_block(layer, model.get_layer(f"{stack}_{index}").layer)

    pieces = list(tokenizer.vocabulary)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token, spec.config.eos_token = pieces[UNKNOWN_ID], pieces[END_ID]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[START_ID]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = model.get_layer("encoder_0").layer.layer_norm_epsilon
    spec.validate()
    return spec


def _set_block(place: Any, block: keras.layers.Layer) -> None:
    parts: list[tuple] = [
        (place.self_attention, block.self_attention, block.self_residual, _SELF_ATTENTION)
    ]
    if hasattr(block, "cross_attention"):
        parts += [(place.attention, block.cross_attention, block.cross_residual, _CROSS_ATTENTION)]
    for theirs, ours, residual, groups in parts:
        _set_norm(theirs.layer_norm, residual.norm)
        for linear, names in zip(theirs.linear, groups, strict=True):
            _set_linear(linear, *(getattr(ours, f"{name}_dense") for name in names))
    _set_norm(place.ffn.layer_norm, block.feed_residual.norm)
    _set_linear(place.ffn.linear_0, block.feed_forward.inner_dense)
    _set_linear(place.ffn.linear_1, block.feed_forward.output_dense)


def _set_linear(place: Any, *layers: keras.layers.Layer) -> None:
    place.weight = np.concatenate([layer.kernel.numpy() for layer in layers], 1).T.copy()
    place.bias = np.concatenate([layer.bias.numpy() for layer in layers])


def _set_norm(place: Any, norm: keras.layers.Layer) -> None:
    place.gamma, place.beta = norm.gamma.numpy(), norm.beta.numpy()
