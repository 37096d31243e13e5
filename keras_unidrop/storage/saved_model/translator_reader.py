"""Reading a translator's model and tokenizer back from its SavedModel."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.decoding.text_search import TextSearch
from keras_unidrop.models import Transformer
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.storage.rebuilding import model_of_size
from keras_unidrop.storage.saved_model import inspection
from keras_unidrop.storage.saved_model.writer import SAMPLE_TEXTS

_ACTIVATIONS = {"Relu": "relu", "Erf": "gelu", "Sigmoid": "silu"}  # By their operations.
_USUAL_HEADS = (4, 8, 16, 2)


def read_translator(
    folder: Path, header: dict[str, Any], loaded: Any
) -> tuple[Transformer, Tokenizer]:
    """Takes an export's folder, its header, and what `tf.saved_model.load` made of it."""
    (proto,) = {n.attr["model"].s for n in inspection.nodes(folder) if n.op == "SentencepieceOp"}
    tokenizer = Tokenizer(proto)
    variables = [each for each in loaded.resources if isinstance(each, tf.Variable)]
    weights = [variable.numpy() for variable in variables]
    if "model" in header:
        model = _described(header["model"])
        model.set_weights(weights)
        return model, tokenizer
    # Format 1 does not describe its model, so we look for one that gives the export's answers.
    text = tf.constant(SAMPLE_TEXTS)
    expected = loaded.signatures["n_best"](text=text)["scores"]
    for model in _candidates(folder, variables):
        model.set_weights(weights)
        search = TextSearch(TransformerStepper(model), tokenizer, **header["settings"])
        if np.allclose(search.from_text(text)["scores"], expected, atol=1e-3):
            return model, tokenizer
    raise ValueError("no model with a standard activation gives its answers")


def _described(config: dict[str, Any]) -> Transformer:
    """Builds the model as Keras loads a `.keras` file: in safe mode, which runs no code."""
    name = keras.saving.get_registered_name(Transformer)
    description = {"class_name": Transformer.__name__, "registered_name": name, "config": config}
    return keras.saving.deserialize_keras_object(description, safe_mode=True)


def _candidates(folder: Path, variables: list[tf.Variable]) -> Iterator[Transformer]:
    """Yields the models that fit the weights. Those do not show the number of heads."""

    def shapes(start: str, end: str) -> list[tf.TensorShape]:
        return [v.shape for v in variables if v.name.startswith(start) and f"{end}:" in v.name]

    ((vocabulary_size, width),) = shapes("embedding", "/embeddings")
    inner = {stack: shapes(stack, "/inner/kernel") for stack in ("encoder", "decoder")}
    size = {f"num_{stack}_layers": len(kernels) for stack, kernels in inner.items()}
    if tables := shapes("source_positions", "/table"):
        size |= {"learned_positions": True, "max_positions": tables[0][0]}
    operations = inspection.operations(folder)
    for heads in dict.fromkeys([*_USUAL_HEADS, *range(1, 33)]):
        if width % heads == 0:
            yield model_of_size(
                vocabulary_size,
                **size,
                hidden_dim=width,
                intermediate_dim=inner["encoder"][0][1],
                num_heads=heads,
                normalize_first=bool(shapes("encoder_norm", "/gamma")),
                activation=next((a for op, a in _ACTIVATIONS.items() if op in operations), "relu"),
                dtype="float32",
            )
