"""What a live classifier and an exported one have in common."""

import abc
import itertools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.examples import Examples, as_list, is_multi_label
from keras_unidrop.data.in_memory import is_frame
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
        thresholds: For a multi-label classifier, the probability from which on a text gets each
            label. Otherwise `None`.
    """

    kind = "classifier"
    labels: list[str] | None
    pairs: bool
    max_length: int
    thresholds: list[float] | None

    @abc.abstractmethod
    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `probabilities` or `score`, and `truncated`, for one or two string vectors."""

    def predict(self, texts: Iterable[Any]) -> np.ndarray:
        """Returns probabilities, `(texts, classes)`, or scores. A pair is a tuple of strings."""
        if isinstance(texts, str | bytes):
            raise TypeError("Expected a list of texts, but got a single string.")
        rows = [self._sides(text) for text in _as_rows(texts)]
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
        """Returns each text's label, list of labels or score. For one string, just that."""
        if isinstance(texts, str):
            return self.classify([texts])[0]
        return self._decide(self.predict(texts))

    def _decide(self, found: np.ndarray) -> list[Any]:
        """Turns what `predict` returns into what `classify` does."""
        if self.labels is None:
            return found.tolist()
        if self.thresholds is None:
            return [self.labels[index] for index in found.argmax(1)]
        return [list(itertools.compress(self.labels, row)) for row in self._is_chosen(found)]

    def _is_chosen(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= np.array(self.thresholds, "float32")

    def evaluate(self, examples: Any, *, picture: PathLike | None = None) -> dict[str, Any]:
        """Scores labelled text, such as `read_labelled` returns.

        Args:
            examples: A dataset, list, array or DataFrame of `(text, label)` or
                `((text, text), label)`. Each counts once, whatever its weight.
            picture: A new `.png`, `.svg` or `.pdf` file to draw the confusion matrix in.

        Returns:
            For classes, `accuracy`, `macro_f1`, `matthews`, `labels`,
            `confusion[true][predicted]`, and `per_class[name]` with `precision`, `recall`, `f1`
            and `support`. For several labels, `micro_f1`, `macro_f1`, `exact_match`, `labels` and
            `per_class`. For scores, `pearson`, `spearman` and `mse`.
        """
        # scikit-learn and Matplotlib are slow to import.
        from keras_unidrop.evaluation import classification

        if picture is not None:
            classification.check_new_picture(picture)
            if self.labels is None or self.thresholds:
                predicts = "several labels" if self.labels else "a score"
                raise InputError(f"The model predicts {predicts}, so there is no confusion matrix.")
        truth, found = self._truth_and_predictions(examples)
        if self.labels is None:
            return classification.regression_scores(truth, found)
        if self.thresholds:
            results = classification.multi_label_scores(truth, self._is_chosen(found), self.labels)
        else:
            results = classification.class_scores(truth, found.argmax(1), self.labels)
        if picture is not None:
            classification.draw_confusion(results["confusion"], self.labels, picture)
        return {**results, "labels": self.labels}

    def _truth_and_predictions(self, examples: Any) -> tuple[np.ndarray, np.ndarray]:
        texts, labels = zip(*self._fitting(as_list(examples)), strict=True)
        return encode_labels(labels, self.labels), self.predict(texts)

    def _fitting(self, rows: Examples) -> Examples:
        """Returns the examples with one label each, or a tuple each, as the model has them."""
        if is_multi_label(rows) == bool(self.thresholds):
            return rows
        if self.thresholds:
            return [(texts, (label,)) for texts, label in rows]
        if any(len(label) != 1 for _, label in rows):
            raise InputError("The model gives one answer, but the examples have several labels.")
        return [(texts, label) for texts, (label,) in rows]

    def _sides(self, text: Any) -> list[bytes]:
        sides = as_lines(text if isinstance(text, tuple | list | np.ndarray) else [text])
        if len(sides) != 1 + self.pairs:
            takes = "pairs of two texts" if self.pairs else "single texts"
            raise InputError(f"The classifier takes {takes}. Received: {repr(text)[:100]}")
        return [side.encode(errors="replace") for side in sides]


def _as_rows(texts: Any) -> Iterable[Any]:
    """Iterating over a DataFrame itself would give the names of its columns."""
    if not is_frame(texts):
        return texts
    return zip(*(texts[name] for name in getattr(texts, "columns", texts)), strict=True)
