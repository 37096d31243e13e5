"""Reading a BERT or RoBERTa encoder from Hugging Face's files into our layers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_unidrop import hub
from keras_unidrop.errors import InputError
from keras_unidrop.files import PathLike

_ROBERTAS = ("roberta", "xlm-roberta", "camembert")
_ACTIVATIONS = {"gelu": "gelu", "relu": "relu", "silu": "silu", "swish": "silu"}
_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_encoder_layers": "num_hidden_layers",
    "hidden_dim": "hidden_size",
    "intermediate_dim": "intermediate_size",
    "num_heads": "num_attention_heads",
    "max_positions": "max_position_embeddings",
    "num_types": "type_vocab_size",
}
_PLAIN = {"position_embedding_type": "absolute", "is_decoder": False, "add_cross_attention": False}
# The heads of other tasks, and index buffers that are no weights.
_NOT_THE_ENCODER = re.compile(
    r"(cls|lm_head|pooler|classifier|qa_outputs)\..*|embeddings\.(position|token_type)_ids"
)


class PretrainedEncoder:
    """A model's configuration, checked.

    Attributes:
        arguments: Its size, as arguments of `TransformerClassifier`.
        residual: Its own dropout rate.
    """

    def __init__(self, source: PathLike) -> None:
        self._source = source
        path = hub.find_file(source, "config.json")
        if path is None:
            raise InputError(f"{source} has no config.json, so it is not a Hugging Face model.")
        config = hub.read_json(path)
        _check_supported(config, source)
        if missing := [key for key in _SIZES.values() if not isinstance(config.get(key), int)]:
            raise InputError(f"{path} lacks {', '.join(missing)}.")
        # RoBERTa gives the first token the position after its padding id.
        is_roberta = config["model_type"] in _ROBERTAS
        self._unused_positions = config.get("pad_token_id", 1) + 1 if is_roberta else 0
        self.arguments: dict[str, Any] = {
            **{ours: config[theirs] for ours, theirs in _SIZES.items()},
            "activation": _ACTIVATIONS[config.get("hidden_act", "gelu")],
            "layer_norm_epsilon": config.get("layer_norm_eps", 1e-12),
            "normalize_first": False,
        }
        self.arguments["max_positions"] -= self._unused_positions
        self.residual = config.get("hidden_dropout_prob", 0.1)

    def weights_file(self) -> Path:
        """Returns the safetensors file."""
        path = hub.find_file(self._source, "model.safetensors")
        if path is None:
            raise InputError(
                f"{self._source} has no model.safetensors. Pickled weights, such as "
                "pytorch_model.bin, can run code when they load, and are not read."
            )
        return path

    def load_into(self, model: keras.Model) -> None:
        """Fills all of a classifier but its head. No weight of the encoder may be left over."""
        path = self.weights_file()
        tensors = _read_tensors(path)
        for name, variable in _places(model, self.arguments["num_encoder_layers"]):
            if name not in tensors:
                raise InputError(f"{path} lacks the weight {name}.")
            value = tensors.pop(name)
            if "position_embeddings" in name:
                value = value[self._unused_positions :]
            elif name.startswith("encoder."):
                value = value.T  # PyTorch keeps a linear map as (outputs, inputs).
            if value.shape != tuple(variable.shape):
                raise InputError(f"{path}: the shape of {name} is not that of its config.json.")
            variable.assign(value.astype("float32"))
        if unknown := [name for name in tensors if not _NOT_THE_ENCODER.fullmatch(name)]:
            raise InputError(f"{path} has weights that BERT has not: {', '.join(unknown[:5])}.")


def _check_supported(config: dict[str, Any], source: PathLike) -> None:
    if config.get("model_type") not in ("bert", *_ROBERTAS):
        raise InputError(
            f"{source} has the architecture {config.get('model_type')!r}, which is not supported. "
            f"The supported ones are: bert, {', '.join(_ROBERTAS)}."
        )
    unusual = {key: config[key] for key, usual in _PLAIN.items() if config.get(key, usual) != usual}
    if config.get("hidden_act", "gelu") not in _ACTIVATIONS:
        unusual["hidden_act"] = config["hidden_act"]
    if unusual:
        raise InputError(f"{source} is a variant that is not supported: it has {unusual}.")


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        import safetensors.numpy
    except ImportError:
        raise hub.missing_extra() from None
    try:
        tensors = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a safetensors file: {error}") from None

    def modern(name: str) -> str:
        name = re.sub(r"^(bert|roberta)\.", "", name)
        return name.replace(".gamma", ".weight").replace(".beta", ".bias")

    return {modern(name): value for name, value in tensors.items()}


def _places(model: keras.Model, layers: int) -> Iterator[tuple[str, keras.Variable]]:
    """Yields each weight's name in the file, and our variable for it."""
    tables = {"word": "embedding", "position": "positions", "token_type": "type_embedding"}
    for theirs, ours in tables.items():
        yield f"embeddings.{theirs}_embeddings.weight", model.get_layer(ours).weights[0]
    parts = {"embeddings.LayerNorm": model.get_layer("embedding_norm")}
    for index in range(layers):
        block = model.get_layer(f"encoder_{index}").layer
        attention = block.self_attention
        inside = {
            "attention.self.query": attention.query_dense,
            "attention.self.key": attention.key_dense,
            "attention.self.value": attention.value_dense,
            "attention.output.dense": attention.output_dense,
            "attention.output.LayerNorm": block.self_residual.norm,
            "intermediate.dense": block.feed_forward.inner_dense,
            "output.dense": block.feed_forward.output_dense,
            "output.LayerNorm": block.feed_residual.norm,
        }
        parts |= {f"encoder.layer.{index}.{name}": part for name, part in inside.items()}
    for name, part in parts.items():
        yield from zip((f"{name}.weight", f"{name}.bias"), part.weights, strict=True)
