"""Reading a translator's model and tokenizer back from its SavedModel."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop import migration
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.decoding.text_search import TextSearch
from keras_unidrop.models import Transformer
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.storage.rebuilding import model_of_size
from keras_unidrop.storage.saved_model import inspection
from keras_unidrop.storage.saved_model.writer import SAMPLE_TEXTS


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
    # Where the header does not describe the model, it is the one that gives the export's answers.
    text = tf.constant(SAMPLE_TEXTS)
    expected = loaded.signatures["n_best"](text=text)["scores"]
    shapes = {variable.name: variable.shape for variable in variables}
    for arguments in migration.possible_translators(shapes, inspection.operations(folder)):
        model = model_of_size(**arguments, dtype="float32")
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
