"""A trained classifier and its tokenizer, as one thing that labels text, is saved and exported."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data.tokenization.classifier_inputs import (
    SHORTEST_MAX_LENGTH,
    AnyTokenizer,
    encode_texts,
    model_inputs,
    tidy_rows,
)
from keras_unidrop.errors import InputError
from keras_unidrop.inference.base_classifier import BaseClassifier
from keras_unidrop.inference.export_formats import get_export_format
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.storage import run_folder
from keras_unidrop.storage.saved_model import writer
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

_IDS = tf.TensorSpec([None, None], tf.int32)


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

    def _tokenize(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        rows, truncated = encode_texts(self.tokenizer, sides, self.max_length)
        # An empty request would otherwise have no columns to take a softmax over.
        width = tf.maximum(rows.bounding_shape(1), 1)
        ids = rows.to_tensor(self.tokenizer.framing.padding, shape=[rows.nrows(), width])
        return {"token_ids": ids, "truncated": truncated}

    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        found = self._tokenize(*sides)
        return {**self._on_ids(found["token_ids"]), "truncated": found["truncated"]}

    def _answer_ids(self, token_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        config = self.model.get_config()
        rows = token_ids[:, : config["max_positions"]]
        return self._on_ids(tidy_rows(rows, self.tokenizer.framing, config["vocabulary_size"]))

    def settings(self) -> dict[str, Any]:
        """Returns the keyword arguments that this classifier was made with."""
        return {"pairs": self.pairs, "max_length": self.max_length}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a run folder, as `Translator.save` does."""
        run_folder.save(Path(path), self.model, self.tokenizer, self.settings(), overwrite)

    def prune(self, *, encoder_layers: Iterable[int] | None = None) -> "Classifier":
        """Returns a classifier with a copy of only these layers. See `Transformer.prune`."""
        model = self.model.prune(encoder_layers=encoder_layers)
        return Classifier(model, self.tokenizer, **self.settings())

    def export(
        self,
        path: PathLike,
        *,
        format: str = "saved_model",
        max_length: int | None = None,
        check: bool = True,
    ) -> Path:
        """Adds a SavedModel for TF Serving to a base folder, and returns the version's folder.

        It takes raw text, unless the tokenizer cannot run in the graph. Then it takes ids.

        Args:
            path: The base folder.
            format: `"saved_model"`, the only one that holds a classifier.
            max_length: It cuts a text to this many ids. By default, this classifier's limit.
            check: Whether to run the export, and keep it only if it answers as the model does.
        """
        chosen = get_export_format(format, self.kind)
        settings = self.settings()
        if max_length is not None:
            settings["max_length"] = max_length
        plain = Classifier(plain_copy(self.model), self.tokenizer, **settings)
        return chosen.write(Path(path), plain, None, check)

    def _saved_model_contents(self) -> writer.Contents:
        resources = [weight.value for weight in self.model.weights]
        assets = {}
        if self.tokenizer.operations is None:
            logger.warning(
                "TF Serving has no operation for this tokenizer, so the export takes `token_ids` "
                "rather than text. Clients tokenize with its assets.extra/tokenizer.json."
            )
            assets[run_folder.PRETRAINED_TOKENIZER] = self.tokenizer.proto
        else:
            resources.append(self.tokenizer.operations)
        header = {**self.settings(), "labels": self.labels}
        return writer.Contents(self.kind, self._signatures(), resources, header, assets)

    def _signatures(self) -> writer.Signatures:
        names = ("text", "text_pair")[: 1 + self.pairs]
        texts = dict.fromkeys(names, tf.constant(writer.SAMPLE_TEXTS))
        token_ids = self._tokenize(*texts.values())["token_ids"]
        signatures = writer.Signatures()
        on_ids = signatures.add("ids", self._answer_ids, token_ids=token_ids)
        if self.tokenizer.operations is None:
            signatures.add("serving_default", lambda ids: on_ids(ids), token_ids=token_ids)
            return signatures
        detailed = signatures.add("detailed", self._answer, **texts)
        signatures.add(
            "serving_default",
            lambda *sides: {k: v for k, v in detailed(*sides).items() if k != "truncated"},
            **texts,
        )
        signatures.add("tokenize", self._tokenize, **texts)
        return signatures
