"""A `Transformer`'s weights in CTranslate2's layout."""

import functools
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import keras
import numpy as np

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.models import Transformer

ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "silu": "SWISH", "swish": "SWISH"}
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
    if not isinstance(config["activation"], str) or config["activation"] not in ACTIVATIONS:
        raise InputError(
            f"CTranslate2 has no activation {config['activation']!r}. It takes relu, gelu and silu."
        )
    if not config["use_bias"]:
        raise InputError("The CTranslate2 export needs a model with use_bias=True.")
    spec = specs.TransformerSpec.from_config(
        (config["num_encoder_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        pre_norm=config["normalize_first"],
        activation=specs.Activation[ACTIVATIONS[config["activation"]]],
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
    for path, layers in places(model):
        place = functools.reduce(_child, path.split("/"), spec)
        (_set_norm if path.endswith("layer_norm") else _set_linear)(place, *layers)

    pieces, special = list(tokenizer.vocabulary), tokenizer.special_ids
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token, spec.config.eos_token = pieces[special.unknown], pieces[special.end]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[special.start]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = model.encoder.blocks[0].layer.architecture.layer_norm_epsilon
    spec.validate()
    return spec


def places(model: Transformer) -> Iterator[tuple[str, list[keras.layers.Layer]]]:
    """Yields the path of each of its norms and linear maps, with our layers that fill it."""
    config = model.get_config()
    for stack in ("encoder", "decoder"):
        if config["normalize_first"]:
            yield f"{stack}/layer_norm", [model.get_layer(f"{stack}_norm")]
        for index in range(config[f"num_{stack}_layers"]):
            for path, layers in _places_in_block(model.get_layer(f"{stack}_{index}").layer):
                yield f"{stack}/layer_{index}/{path}", layers


def _places_in_block(block: keras.layers.Layer) -> Iterator[tuple[str, list]]:
    parts: list[tuple] = [
        ("self_attention", block.self_attention, block.self_residual, _SELF_ATTENTION)
    ]
    if hasattr(block, "cross_attention"):
        parts += [("attention", block.cross_attention, block.cross_residual, _CROSS_ATTENTION)]
    for theirs, ours, residual, groups in parts:
        yield f"{theirs}/layer_norm", [residual.norm]
        for index, names in enumerate(groups):
            yield f"{theirs}/linear_{index}", [getattr(ours, f"{name}_dense") for name in names]
    yield "ffn/layer_norm", [block.feed_residual.norm]
    yield "ffn/linear_0", [block.feed_forward.inner_dense]
    yield "ffn/linear_1", [block.feed_forward.output_dense]


def _child(place: Any, name: str) -> Any:
    """Its specifications hold "layer_0" as `layer[0]`, unless they have that attribute."""
    if hasattr(place, name):
        return getattr(place, name)
    listed, _, index = name.rpartition("_")
    return getattr(place, listed)[int(index)]


def _set_linear(place: Any, *layers: keras.layers.Layer) -> None:
    place.weight = np.concatenate([layer.kernel.numpy() for layer in layers], 1).T.copy()
    place.bias = np.concatenate([layer.bias.numpy() for layer in layers])


def _set_norm(place: Any, norm: keras.layers.Layer) -> None:
    place.gamma, place.beta = norm.gamma.numpy(), norm.beta.numpy()
