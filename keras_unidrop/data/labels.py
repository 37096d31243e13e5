"""Labels as names, and as the numbers that a model learns."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_unidrop.data.examples import as_list, as_scores
from keras_unidrop.errors import InputError

_HIDDEN = "-1"


def label_names(examples: tf.data.Dataset, *, regression: bool | None = None) -> list[str] | None:
    """Returns the classes' names in order, or `None` if the labels are scores.

    Args:
        examples: Labelled text, as from `read_labelled`.
        regression: Whether the labels are scores. By default they are if all are numbers and
            some are not whole.
    """
    names = sorted({label for _, label in as_list(examples)})
    scores = as_scores(names)
    if regression or (regression is None and scores and not all(s.is_integer() for s in scores)):
        return None
    _refuse_hidden(names)
    if len(names) < 2:
        raise InputError(f"Every example has the label {names[0]!r}. A classifier needs two.")
    return (
        names if scores is None else [name for _, name in sorted(zip(scores, names, strict=True))]
    )


def encode_labels(labels: Sequence[str], names: Sequence[str] | None) -> np.ndarray:
    """Returns each label's index among `names` as int32, or with no names its float32 score."""
    if names is None:
        scores = as_scores(labels)
        if scores is None:
            word = next(label for label in labels if as_scores([label]) is None)
            raise InputError(f"The model predicts a score, but the label {word!r} is no number.")
        if set(scores) == {-1}:
            _refuse_hidden([_HIDDEN])
        return np.array(scores, "float32")
    indices = {name: index for index, name in enumerate(names)}
    if unseen := sorted(set(labels) - indices.keys()):
        _refuse_hidden(unseen)
        raise InputError(
            f"{len(unseen)} label(s) were not seen in training: {_some(unseen)}. "
            f"The model's labels are: {_some(names)}."
        )
    return np.array([indices[label] for label in labels], "int32")


def _refuse_hidden(labels: Sequence[str]) -> None:
    if _HIDDEN in labels:
        raise InputError(
            "Some labels are -1, which marks an example as unlabelled, as in GLUE's hidden test "
            "splits. Use the validation split or remove those rows. If -1 is a class, rename it."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
