"""Reading a translator's model back from an export, to sample from it or to train it further."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop import migration
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.data.tokenization.translator_tokenizer import (
    EitherTokenizer,
    TranslatorTokenizer,
)
from keras_unidrop.decoding.text_search import TextSearch
from keras_unidrop.errors import InputError
from keras_unidrop.layers import PositionEmbedding
from keras_unidrop.models import Transformer
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.recipe.presets import PRESETS
from keras_unidrop.storage import ctranslate2_spec, run_folder
from keras_unidrop.storage.saved_model import verification
from keras_unidrop.storage.saved_model.writer import ASSETS, SAMPLE_TEXTS

Arrays = dict[str, np.ndarray]

_BINARY_VERSION = 6
_TYPES = ("float32", "int8", "int16", "int32", "float16")
_STACKS = {"encoder": "source", "decoder": "target"}


@contextlib.contextmanager
def reading_model(folder: Path) -> Iterator[None]:
    """Turns what an unfit or damaged export raises into a message."""
    try:
        yield
    except (OSError, LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise InputError(
            f"The model cannot be read back from the export in {folder}: {str(error)[:300]}. "
            "Use the run folder that it came from."
        ) from error


def _model_of_size(vocabulary_size: int, **size: Any) -> Transformer:
    """Returns a new model with these arguments, and the recipe of the preset that is most alike."""

    def differences(name: str) -> tuple:
        own = PRESETS[name].architecture()
        # The learning rate depends most on where the norms are, and then on the width.
        names = "normalize_first", "hidden_dim", "intermediate_dim", "num_encoder_layers"
        return tuple(abs(own[key] - size[key]) for key in names)

    return Transformer(vocabulary_size, preset=min(PRESETS, key=differences), **size)


def read_saved_model(
    folder: Path, header: dict[str, Any], loaded: Any
) -> tuple[Transformer, EitherTokenizer]:
    """Takes an export's folder, its header, and what `tf.saved_model.load` made of it."""
    tokenizer = pretrained_tokenizer_in(folder / ASSETS) or _tokenizer_in_graph(folder)
    variables = [each for each in loaded.resources if isinstance(each, tf.Variable)]
    weights = [variable.numpy() for variable in variables]
    if "model" in header:
        model = _described(header["model"])
        model.set_weights(weights)
        return model, tokenizer
    # Where the header does not describe the model, it is the one that gives the export's answers.
    text = tf.constant(SAMPLE_TEXTS)
    expected = loaded.signatures["n_best"](text=text)["scores"]
    shapes = {variable.name: variable.shape for variable in variables}
    for arguments in migration.possible_translators(shapes, verification.operations(folder)):
        model = _model_of_size(**arguments, dtype="float32")
        model.set_weights(weights)
        search = TextSearch(TransformerStepper(model), tokenizer, **header["settings"])
        if np.allclose(search.from_text(text)["scores"], expected, atol=1e-3):
            return model, tokenizer
    raise ValueError("no model with a standard activation gives its answers")


def pretrained_tokenizer_in(folder: Path) -> TranslatorTokenizer | None:
    """Returns the tokenizer that an export of a pretrained translator has as a file."""
    path = folder / run_folder.TRANSLATOR_TOKENIZER
    return TranslatorTokenizer.load(path) if path.exists() else None


def _tokenizer_in_graph(folder: Path) -> Tokenizer:
    (proto,) = {n.attr["model"].s for n in verification.nodes(folder) if n.op == "SentencepieceOp"}
    return Tokenizer(proto)


def _described(config: dict[str, Any]) -> Transformer:
    """Builds the model as Keras loads a `.keras` file: in safe mode, which runs no code."""
    name = keras.saving.get_registered_name(Transformer)
    description = {"class_name": Transformer.__name__, "registered_name": name, "config": config}
    return keras.saving.deserialize_keras_object(description, safe_mode=True)


def read_ctranslate2(path: Path) -> Transformer:
    """Returns the model in a `model.bin`. Weights that were rounded to int8 stay rounded."""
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
    model = _model_of_size(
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
    """Parses `model.bin`, as CTranslate2 has no call that returns a model's weights."""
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
