"""Reading a `Transformer` back from the `model.bin` that `ctranslate2_spec` laid out.

CTranslate2 has no call that returns a model's weights.
"""

import io
import struct
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_unidrop.layers import PositionEmbedding
from keras_unidrop.models import Transformer
from keras_unidrop.storage import ctranslate2_spec
from keras_unidrop.storage.rebuilding import model_of_size

Arrays = dict[str, np.ndarray]

_BINARY_VERSION = 6
_TYPES = ("float32", "int8", "int16", "int32", "float16")
_STACKS = {"encoder": "source", "decoder": "target"}


def read_model(path: Path) -> Transformer:
    """Returns the model. Weights that were rounded to int8 stay rounded."""
    arrays = _read_arrays(path)
    tables = {
        side: arrays[f"{stack}/position_encodings/encodings"] for stack, side in _STACKS.items()
    }
    vocabulary_size, width = arrays["decoder/embeddings/weight"].shape
    sinusoids = PositionEmbedding(dtype="float32")(np.zeros((1, *tables["source"].shape)))[0]
    is_learned = not np.allclose(tables["source"], sinusoids, atol=1e-3)
    activation = ctranslate2_spec.library(".specs").Activation(int(arrays["encoder/activation"]))
    depths = {
        f"num_{stack}_layers": sum(
            name.startswith(stack) and name.endswith("ffn/linear_0/weight") for name in arrays
        )
        for stack in _STACKS
    }
    model = model_of_size(
        vocabulary_size,
        **depths,
        hidden_dim=width,
        intermediate_dim=len(arrays["encoder/layer_0/ffn/linear_0/weight"]),
        num_heads=int(arrays["encoder/num_heads"]),
        normalize_first=bool(arrays["encoder/pre_norm"]),
        activation=next(k for k, v in ctranslate2_spec.ACTIVATIONS.items() if v == activation.name),
        **({"learned_positions": True, "max_positions": len(sinusoids)} if is_learned else {}),
        dtype="float32",
    )
    model.get_layer("embedding").set_weights([_matrix(arrays, "decoder/embeddings")])
    for side, table in tables.items() if is_learned else ():
        model.get_layer(f"{side}_positions").set_weights([table])
    for place, layers in ctranslate2_spec.places(model):
        _set_weights(arrays, place, layers)
    return model


def _set_weights(arrays: Arrays, place: str, layers: list[keras.layers.Layer]) -> None:
    if f"{place}/gamma" in arrays:
        layers[0].set_weights([arrays[f"{place}/gamma"], arrays[f"{place}/beta"]])
        return
    parts = (np.split(a, len(layers)) for a in (_matrix(arrays, place), arrays[f"{place}/bias"]))
    for layer, kernel, bias in zip(layers, *parts, strict=True):
        layer.set_weights([kernel.T, bias])


def _matrix(arrays: Arrays, place: str) -> np.ndarray:
    scales = arrays.get(f"{place}/weight_scale", np.float32(1))  # One for each row, with int8.
    return arrays[f"{place}/weight"] / np.reshape(scales, (-1, 1))


def _read_arrays(path: Path) -> Arrays:
    file = io.BytesIO(path.read_bytes())

    def number(kind: str) -> Any:
        return struct.unpack(kind, file.read(struct.calcsize(kind)))[0]

    def text() -> str:
        return file.read(number("H"))[:-1].decode()

    if (version := number("I")) != _BINARY_VERSION:
        raise ValueError(f"{path.name} has version {version} of CTranslate2's format")
    text(), number("I")  # The kind of model, and its revision.
    arrays = {}
    for _ in range(number("I")):
        name, shape = text(), [number("I") for _ in range(number("B"))]
        dtype = _TYPES[number("B")]
        arrays[name] = np.frombuffer(file.read(number("I")), dtype).reshape(shape)
    for _ in range(number("I")):  # Equal arrays are stored once.
        alias, name = text(), text()
        arrays[alias] = arrays[name]
    return arrays
