"""A trained classifier and its tokenizer, as one thing that labels text, is saved and exported."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data import Tokenizer
from keras_unidrop.data.holdout import SeenTexts
from keras_unidrop.data.tokenization.classifier_inputs import (
    LONGEST_MAX_LENGTH,
    SHORTEST_MAX_LENGTH,
    AnyTokenizer,
    encode_texts,
    model_inputs,
    tidy_rows,
)
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation.thresholds import best_thresholds
from keras_unidrop.inference.base_classifier import BaseClassifier
from keras_unidrop.inference.exports import get_export_format
from keras_unidrop.inference.ngram_blend import ngram_blends
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.unidrop_model import check_own_model, plain_copy
from keras_unidrop.recipe.classifier import usual_max_length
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
        max_length: An input is cut to this many ids, with a warning. By default, as in the
            `classification_dataset` that the model was last fitted on, or else 128 or 8 windows.
        thresholds: For a multi-label model, the probability from which on a text gets a label:
            one number, or one for each label. The default is 0.5. See `choose_thresholds`.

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
        max_length: int | None = None,
        thresholds: float | Sequence[float] | None = None,
    ) -> None:
        check_own_model(model, TransformerClassifier)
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
        self.seen_texts: SeenTexts | None = None  # A run and `load` set it.
        self.labels = model.labels
        self.pairs = checks.check_flag("pairs", pairs)
        if max_length is None:
            max_length = model.fitted_length or usual_max_length(config["window"])
        checks.check_integer("max_length", max_length, minimum=SHORTEST_MAX_LENGTH)
        self._most_ids = LONGEST_MAX_LENGTH if config["window"] else config["max_positions"]
        self.max_length = min(max_length, self._most_ids)
        self.thresholds = _checked_thresholds(thresholds, model)
        self._on_ids = tf.function(self._ids_graph, input_signature=[_IDS], autograph=False)

    def _ids_graph(self, token_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = tf.cast(self.model(model_inputs(token_ids, self.tokenizer.framing)), tf.float32)
        if self.labels is None:
            return {"score": outputs[:, 0]}
        if self.model.multi_label:
            return {"probabilities": tf.sigmoid(outputs)}
        label = tf.gather(self.labels, tf.argmax(outputs, 1))
        return {"label": label, "probabilities": tf.nn.softmax(outputs)}

    def _with_labels(self, found: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Adds a multi-label answer. It stays out of `_on_ids`, as the thresholds may change."""
        if self.thresholds is None:
            return found
        is_chosen = found["probabilities"] >= tf.constant(self.thresholds, tf.float32)
        return {**found, "labels": tf.where(is_chosen, self.labels, "")}

    def _tokenize(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        rows, truncated = encode_texts(self.tokenizer, sides, self.max_length)
        # An empty request would otherwise have no columns to take a softmax over.
        width = tf.maximum(rows.bounding_shape(1), 1)
        ids = rows.to_tensor(self.tokenizer.framing.padding, shape=[rows.nrows(), width])
        return {"token_ids": ids, "truncated": truncated}

    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        found = self._tokenize(*sides)
        answer = self._with_labels(self._on_ids(found["token_ids"]))
        return {**answer, "truncated": found["truncated"]}

    def _answer_ids(self, token_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        rows = token_ids[:, : self._most_ids]
        rows = tidy_rows(rows, self.tokenizer.framing, self.model.vocabulary_size)
        return self._with_labels(self._on_ids(rows))

    def choose_thresholds(self, examples: Any) -> list[float]:
        """Sets a multi-label classifier's `thresholds` to those with the best F1, and returns them.

        Args:
            examples: Labelled text that the model was not trained on, and is not tested on.
        """
        if self.thresholds is None:
            raise InputError("Only a multi-label classifier has thresholds.")
        self.thresholds = best_thresholds(*self._truth_and_predictions(examples))
        return self.thresholds

    def blend_ngrams(
        self, examples: Any, validation: Any, *, learn_validation: bool = False
    ) -> "Classifier":
        """Returns a classifier that mixes this one's logits with those of a TF-IDF model.

        It is for a model that was trained from scratch on little data. The result is still one
        Keras model, and is saved and exported as any other. Choose thresholds afterwards.

        Args:
            examples: The training examples. A linear SVM learns from up to 100,000 of them.
            validation: Others, which decide how much each of the two models counts.
            learn_validation: Whether the SVM then learns from those too. It gets a little
                better, but they can no longer score it or choose its thresholds.
        """
        if self.labels is None or not isinstance(self.tokenizer, Tokenizer):
            raise InputError("`blend_ngrams` is for classes, and for a model from scratch.")
        checks.check_flag("learn_validation", learn_validation)
        *_, model = ngram_blends(
            self.model, self.tokenizer, self.max_length, examples, validation, learn_validation
        )
        return self._with_model(model)

    def _with_model(self, model: TransformerClassifier) -> "Classifier":
        changed = Classifier(model, self.tokenizer, **self.settings())
        changed.seen_texts = self.seen_texts
        return changed

    def settings(self) -> dict[str, Any]:
        """Returns the keyword arguments that this classifier was made with."""
        thresholds = {"thresholds": self.thresholds} if self.thresholds else {}
        return {"pairs": self.pairs, "max_length": self.max_length, **thresholds}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a run folder, as `Translator.save` does."""
        run_folder.save(Path(path), self, overwrite)

    def prune(self, *, encoder_layers: Iterable[int] | None = None) -> "Classifier":
        """Returns a classifier with a copy of only these layers. See `Transformer.prune`."""
        model = self.model.prune(encoder_layers=encoder_layers)
        return self._with_model(model)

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

    def _write_saved_model(self, base: Path, check: bool) -> Path:
        resources = [weight.value for weight in self.model.weights]
        assets = {}
        if self.tokenizer.operations is None:
            logger.warning(writer.TAKES_IDS)
            assets[run_folder.PRETRAINED_TOKENIZER] = self.tokenizer.proto
        else:
            resources.append(self.tokenizer.operations)
        header = {"kind": self.kind, "settings": {**self.settings(), "labels": self.labels}}
        return writer.write(base, self._signatures(), resources, header, check, assets)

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


def _checked_thresholds(given: Any, model: TransformerClassifier) -> list[float] | None:
    if not model.multi_label:
        if given is not None:
            raise InputError("`thresholds` are for a model with multi_label=True.")
        return None
    count = len(model.labels or ())
    values = list(given) if np.ndim(given) else [0.5 if given is None else given] * count
    if len(values) != count:
        raise InputError(f"`thresholds` has {len(values)} numbers for {count} labels.")
    return [checks.check_probability("thresholds", value) for value in values]
