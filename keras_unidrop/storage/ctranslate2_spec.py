"""A `Transformer`'s weights in CTranslate2's layout."""

import functools
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import keras
import numpy as np

from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.layers.architecture import Architecture
from keras_unidrop.models import Transformer

ACTIVATIONS = {
    "relu": "RELU",
    "gelu": "GELU",
    "silu": "SWISH",
    "swish": "SWISH",
    "gelu_tanh": "GELUTanh",
}
# Which of our maps each of its maps joins.
_SELF_ATTENTION = (("query", "key", "value"), ("output",))
_CROSS_ATTENTION = (("query",), ("key", "value"), ("output",))


def library(part: str = "") -> ModuleType:
    """Imports CTranslate2, or a part of it."""
    try:
        return importlib.import_module(f"ctranslate2{part}")
    except ModuleNotFoundError:
        raise MissingExtraError("The CTranslate2 format", "ctranslate2") from None


def specification(model: Transformer, tokenizer: EitherTokenizer, positions: int) -> Any:
    """Returns the model as CTranslate2 saves it, for sentences of at most `positions` ids."""
    specs, config = library(".specs"), model.get_config()
    if any("quantize" in own for own in config.get("layer_changes", {}).values()):
        raise InputError('CTranslate2 needs the model before `quantize`. Use quantization="int8".')
    if not isinstance(config["activation"], str) or config["activation"] not in ACTIVATIONS:
        raise InputError(
            f"CTranslate2 has no activation {config['activation']!r}. It takes relu, gelu and silu."
        )
    own = Architecture.from_arguments(config)
    if own.rotary_base or own.local_layers or not own.first_norm:
        raise InputError("The CTranslate2 export has no rotary positions or local attention.")
    if own.relative_buckets and (own.learned_positions or own.sinusoids):
        raise InputError("CTranslate2 takes relative or absolute positions, but not both.")
    spec = specs.TransformerSpec.from_config(
        (config["num_encoder_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        pre_norm=own.normalize_first,
        activation=specs.Activation[ACTIVATIONS[config["activation"]]],
        layernorm_embedding=own.normalize_embeddings,
        relative_attention_bias=bool(own.relative_buckets),
        ffn_glu=own.gated,
        rms_norm=own.rms_norm,
    )
    # It stores equal weights once, and quantizes them in place, so each gets a copy.
    spec.decoder.projection.weight = model.decoder.output_table.embeddings.numpy().copy()
    if model.decoder.logit_bias is not None:
        spec.decoder.projection.bias = model.decoder.logit_bias.bias.numpy()
    if model.decoder.logit_scale:
        spec.decoder.scale_outputs = model.decoder.logit_scale
    for stack, table in (
        (model.encoder, spec.encoder.embeddings[0]),
        (model.decoder, spec.decoder.embeddings),
    ):
        table.weight = stack.embedding.embeddings.numpy().copy()
        _set_stack(getattr(spec, stack.name), stack, own, positions)
    for path, layers in places(model):
        place = functools.reduce(_child, path.split("/"), spec)
        (_set_norm if "norm" in path else _set_linear)(place, *layers)

    pieces, special = list(tokenizer.vocabulary), tokenizer.special_ids
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token, spec.config.eos_token = pieces[special.unknown], pieces[special.end]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[special.start]
    spec.config.add_source_eos = not tokenizer.prompt.language_is_last
    spec.config.layer_norm_epsilon = own.layer_norm_epsilon
    spec.validate()
    return spec


def _set_stack(place: Any, stack: Any, own: Architecture, positions: int) -> None:
    """Sets what a stack has beside its norms and linear maps."""
    place.scale_embeddings = own.scale_embeddings
    if stack.position_bias is None:
        # Its own sinusoids are laid out differently, and start at position 1.
        zeros = np.zeros((1, positions, stack.embedding.hidden_dim), "float32")
        place.position_encodings.encodings = np.array(stack.positions(zeros)[0])
    for layer in place.layer:
        if stack.position_bias is not None:
            layer.self_attention.relative_attention_bias = stack.position_bias.table.numpy().copy()
            layer.self_attention.relative_attention_max_distance = np.int32(own.relative_distance)
        for name in (
            () if own.scale_scores else {"self_attention", "attention"} & vars(layer).keys()
        ):
            getattr(layer, name).queries_scale = 1.0


def places(model: Transformer) -> Iterator[tuple[str, list[keras.layers.Layer]]]:
    """Yields the path of each of its norms and linear maps, with our layers that fill it."""
    config = model.get_config()
    for stack in ("encoder", "decoder"):
        if config["normalize_first"]:
            yield f"{stack}/layer_norm", [model.get_layer(f"{stack}_norm")]
        if (norm := getattr(model, stack).embedding_norm) is not None:
            yield f"{stack}/layernorm_embedding", [norm]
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
    if block.feed_forward.gated:
        yield "ffn/linear_0_noact", [block.feed_forward.gate_dense]
    yield "ffn/linear_1", [block.feed_forward.output_dense]


def _child(place: Any, name: str) -> Any:
    """Its specifications hold "layer_0" as `layer[0]`, unless they have that attribute."""
    if hasattr(place, name):
        return getattr(place, name)
    listed, _, index = name.rpartition("_")
    return getattr(place, listed)[int(index)]


def _set_linear(place: Any, *layers: keras.layers.Layer) -> None:
    place.weight = np.concatenate([layer.kernel.numpy() for layer in layers], 1).T.copy()
    if layers[0].use_bias:
        place.bias = np.concatenate([layer.bias.numpy() for layer in layers])


def _set_norm(place: Any, norm: keras.layers.Layer) -> None:
    place.gamma, *shift = norm.get_weights()
    if isinstance(norm, keras.layers.LayerNormalization):
        place.beta = shift[0] if shift else np.zeros_like(place.gamma)
