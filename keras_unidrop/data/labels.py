"""Labels as names, and as the numbers that a model learns."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keras_unidrop.data.examples import as_list, as_scores, is_multi_label
from keras_unidrop.data.readers.checks import FEWEST_ROWS_TO_JUDGE
from keras_unidrop.data.readers.label_cells import label_key, tidy_label
from keras_unidrop.errors import InputError

_HIDDEN = "-1"
_AMOUNT = re.compile(r"[-+]?[$€£¥] ?-?\d[\d.,]*|[-+]?\d[\d.,]* ?([$€£¥%]| [A-Za-z]{1,3})")


def label_names(examples: Any, *, regression: bool | None = None) -> list[str] | None:
    """Returns the names of all labels in order, or `None` if the labels are scores.

    Args:
        examples: Labelled text, as from `read_labelled`, or as a list, an array or a DataFrame.
        regression: Whether the labels are scores. By default they are if each example has one,
            all are numbers, and some are not whole.
    """
    rows = as_list(examples)
    is_multi = is_multi_label(rows)
    if is_multi and regression:
        raise InputError("An example has a list of labels here, which cannot be a score.")
    labels = collections.Counter(label for _, label in rows)
    names = sorted({name for label in labels for name in label} if is_multi else labels)
    scores = as_scores(names)
    has_fractions = scores and not all(score.is_integer() for score in scores)
    if regression or (regression is None and has_fractions and not is_multi):
        return None
    are_varied = len(rows) >= FEWEST_ROWS_TO_JUDGE and 2 * [*labels.values()].count(1) > len(rows)
    if regression is None and scores and are_varied and not is_multi:
        raise InputError(
            f"The labels are {len(names):,} different whole numbers in {len(rows):,} examples. For "
            "scores pass --regression, and for classes --no-regression (regression= in Python)."
        )
    fraction = next((name for name in names if re.search(r"\d[.,]\d", name)), None)
    if regression is None and fraction and not is_multi and all(map(_AMOUNT.fullmatch, names)):
        raise InputError(
            f"Labels such as {fraction!r} may be scores or classes. For scores remove the unit, "
            "and for classes pass --no-regression (regression=False in Python)."
        )
    _refuse_hidden(names)
    if len(names) < 2:
        found = f"The only label is {names[0]!r}" if names else "No example has a label"
        raise InputError(f"{found}. A classifier needs two.")
    return (
        names if scores is None else [name for _, name in sorted(zip(scores, names, strict=True))]
    )


def label_indices(labels: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """Returns each known label's index among `names`. Another file may spell True as true."""
    exact = {name: index for index, name in enumerate(names)}
    alike = {label_key(tidy_label(name)): index for name, index in exact.items()}
    found = {label: exact.get(label, alike.get(label_key(tidy_label(label)))) for label in labels}
    return {label: index for label, index in found.items() if index is not None}


def encode_labels(labels: Sequence[Any], names: Sequence[str] | None) -> np.ndarray:
    """Returns what a model learns of each example's label.

    That is its int32 index among `names`; for a tuple of labels a float32 row with a 1 for each of
    them and 0 elsewhere; and with no names its float32 score.
    """
    is_multi = len(labels) > 0 and isinstance(labels[0], tuple)
    if names is None:
        if is_multi:
            raise InputError("The model predicts a score, but the examples have lists of labels.")
        scores = as_scores(labels)
        if scores is None:
            word = next(label for label in labels if as_scores([label]) is None)
            raise InputError(f"The model predicts a score, but the label {word!r} is no number.")
        if set(scores) == {-1}:
            _refuse_hidden([_HIDDEN])
        return np.array(scores, "float32")
    flat = [name for label in labels for name in label] if is_multi else labels
    indices = label_indices(set(flat), names)
    if unseen := sorted(set(flat) - indices.keys()):
        _refuse_hidden(unseen)
        raise InputError(
            f"{len(unseen)} label(s) were not seen in training: {_some(unseen)}. "
            f"The model's labels are: {_some(names)}."
        )
    places = np.array([indices[name] for name in flat], "int32")
    if not is_multi:
        return places
    multi_hot = np.zeros((len(labels), len(names)), "float32")
    multi_hot[np.repeat(np.arange(len(labels)), [len(label) for label in labels]), places] = 1
    return multi_hot


def _refuse_hidden(names: list[str]) -> None:
    if names == [_HIDDEN]:
        raise InputError(
            "The label -1 marks an example as unlabelled, as in GLUE's hidden test splits. "
            "Use the validation split, or remove those rows."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
