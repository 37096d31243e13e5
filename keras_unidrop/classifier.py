"""A trained classifier and its tokenizer, as one thing that labels text, is saved and exported."""

import logging
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop import checks, run_folder
from keras_unidrop.base_classifier import BaseClassifier
from keras_unidrop.data.framing import SHORTEST_MAX_LENGTH, AnyTokenizer, frame, model_inputs
from keras_unidrop.errors import InputError
from keras_unidrop.export import saved_model
from keras_unidrop.files import PathLike
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.unidrop_model import plain_copy

logger = logging.getLogger(__name__)

_IDS = tf.TensorSpec([None, None], tf.int32, "token_ids")


class Classifier(BaseClassifier):
    """Raw text in, labels or scores out. It follows the model's weights as they train.

    Args:
        model: A `TransformerClassifier`.
        tokenizer: The tokenizer that it was trained with.
        pairs: Whether it was trained on pairs of sentences.
        max_length: An input is cut to this many ids, with a warning.

    Example:

    ```python
    model = ud.models.TransformerClassifier.from_preset("mini", tokenizer.vocabulary_size, 2)
    ud.Classifier(model, tokenizer).classify(["A fine film."])
    ```
    """

    def __init__(
        self,
        model: TransformerClassifier,
        tokenizer: AnyTokenizer,
        *,
        pairs: bool = False,
        max_length: int = 128,
    ) -> None:
        config = model.get_config()
        fits = tokenizer.vocabulary_size <= model.vocabulary_size
        if not fits or config["special_ids"][0] != tokenizer.framing.padding:
            raise InputError(
                f"The tokenizer is not the model's: it has {tokenizer.vocabulary_size} ids and "
                f"pads with {tokenizer.framing.padding}, and the model has "
                f"{model.vocabulary_size} and pads with {config['special_ids'][0]}."
            )
        self.model = model
        self.tokenizer = tokenizer
        self.labels = model.labels
        self.pairs = checks.check_flag("pairs", pairs)
        checks.check_integer("max_length", max_length, minimum=SHORTEST_MAX_LENGTH)
        self.max_length = min(max_length, config["max_positions"])
        self._on_ids = tf.function(self._ids_graph, input_signature=[_IDS], autograph=False)

    def _ids_graph(self, token_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = tf.cast(self.model(model_inputs(token_ids, self.tokenizer.framing)), tf.float32)
        if self.labels is None:
            return {"score": outputs[:, 0]}
        label = tf.gather(self.labels, tf.argmax(outputs, 1))
        return {"label": label, "probabilities": tf.nn.softmax(outputs)}

    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        rows, truncated = frame(self.tokenizer, sides, self.max_length)
        # An empty request would otherwise have no columns to take a softmax over.
        width = tf.maximum(rows.bounding_shape(1), 1)
        ids = rows.to_tensor(self.tokenizer.framing.padding, shape=[rows.nrows(), width])
        return {**self._on_ids(ids), "truncated": truncated}

    def settings(self) -> dict[str, Any]:
        """Returns the keyword arguments that this classifier was made with."""
        return {"pairs": self.pairs, "max_length": self.max_length}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a run folder, as `Translator.save` does."""
        run_folder.save(Path(path), self.model, self.tokenizer, self.settings(), overwrite)

    def export(self, path: PathLike) -> Path:
        """Adds a SavedModel for TF Serving to a base folder, and returns the version's folder.

        It takes raw text, unless the tokenizer cannot run in the graph. Then it takes ids.
        """
        plain = Classifier(plain_copy(self.model), self.tokenizer, **self.settings())
        resources = [weight.value for weight in plain.model.weights]
        settings = {**self.settings(), "labels": self.labels}
        signatures = {"ids": plain._on_ids}
        if self.tokenizer.operations is None:
            logger.warning(
                "TF Serving has no operation for this tokenizer, so the export takes `token_ids` "
                "rather than text. Clients tokenize with its assets.extra/tokenizer.json."
            )
            signatures["serving_default"] = plain._on_ids
            assets = {run_folder.PRETRAINED_TOKENIZER: self.tokenizer.proto}
            return saved_model.write(
                Path(path), "classifier", signatures, resources, settings, assets
            )
        names = ("text", "text_pair")[: 1 + self.pairs]
        spec = [tf.TensorSpec([None], tf.string, name) for name in names]
        detailed = tf.function(plain._answer, input_signature=spec, autograph=False)
        signatures["detailed"] = detailed
        signatures["serving_default"] = tf.function(
            lambda *sides: {k: v for k, v in detailed(*sides).items() if k != "truncated"},
            input_signature=spec,
            autograph=False,
        )
        resources.append(self.tokenizer.operations)
        return saved_model.write(Path(path), "classifier", signatures, resources, settings)
