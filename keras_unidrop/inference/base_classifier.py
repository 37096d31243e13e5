"""What a live classifier and an exported one have in common."""

import abc
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.examples import as_list
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.errors import InputError
from keras_unidrop.inference.text import as_lines
from keras_unidrop.utils.files import PathLike

_CHUNK_TEXTS = 64


class BaseClassifier(abc.ABC):
    """Classifying and evaluating, on top of a graph from text to probabilities or a score.

    Attributes:
        labels: The classes' names, or `None` for a score.
        pairs: Whether an input is a pair of sentences.
        max_length: An input is cut to this many ids, with a warning.
    """

    kind = "classifier"
    labels: list[str] | None
    pairs: bool
    max_length: int

    @abc.abstractmethod
    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `probabilities` or `score`, and `truncated`, for one or two string vectors."""

    def predict(self, texts: Iterable[Any]) -> np.ndarray:
        """Returns probabilities, `(texts, classes)`, or scores. A pair is a tuple of strings."""
        if isinstance(texts, str | bytes):
            raise TypeError("Expected a list of texts, but got a single string.")
        rows = [self._sides(text) for text in texts]
        order = np.argsort([sum(map(len, row)) for row in rows], kind="stable")
        results = np.zeros((len(rows), len(self.labels)) if self.labels else len(rows), "float32")
        cut = 0
        for start in range(0, len(rows), _CHUNK_TEXTS):
            chosen = order[start : start + _CHUNK_TEXTS]
            found = self._answer(*map(tf.constant, zip(*(rows[i] for i in chosen), strict=True)))
            results[chosen] = found["probabilities" if self.labels else "score"]
            cut += int(tf.math.count_nonzero(found["truncated"]))
        if cut:
            warnings.warn(f"{cut} text(s) were cut to {self.max_length} subwords.", stacklevel=3)
        return results

    def classify(self, texts: str | Iterable[Any]) -> Any:
        """Returns a list with each text's label or score, or for one string just that."""
        if isinstance(texts, str):
            return self.classify([texts])[0]
        found = self.predict(texts)
        return [self.labels[index] for index in found.argmax(1)] if self.labels else found.tolist()

    def evaluate(
        self, examples: tf.data.Dataset, *, picture: PathLike | None = None
    ) -> dict[str, Any]:
        """Scores labelled text, such as `read_labelled` returns.

        Args:
            examples: A dataset of `(text, label)` or `((text, text), label)`.
            picture: A new `.png`, `.svg` or `.pdf` file to draw the confusion matrix in.

        Returns:
            For classes, `accuracy`, `macro_f1`, `matthews`, `labels` and
            `confusion[true][predicted]`. For scores, `pearson`, `spearman` and `mse`.
        """
        # scikit-learn and Matplotlib are slow to import.
        from keras_unidrop.evaluation import classification, confusion

        if picture is not None:
            confusion.check_new_picture(picture)
            if self.labels is None:
                raise InputError("The model predicts a score, so there is no confusion matrix.")
        texts, labels = zip(*as_list(examples), strict=True)
        truth = encode_labels(labels, self.labels)
        found = self.predict(texts)
        if self.labels is None:
            return classification.regression_scores(truth, found)
        results = classification.class_scores(truth, found.argmax(1), len(self.labels))
        if picture is not None:
            confusion.draw_confusion(results["confusion"], self.labels, picture)
        return {**results, "labels": self.labels}

    def _sides(self, text: Any) -> list[bytes]:
        sides = as_lines(text if isinstance(text, tuple | list) else [text])
        if len(sides) != 1 + self.pairs:
            takes = "pairs of two texts" if self.pairs else "single texts"
            raise InputError(f"The classifier takes {takes}. Received: {repr(text)[:100]}")
        return [side.encode(errors="replace") for side in sides]
