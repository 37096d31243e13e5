"""Labelled text in memory, as a dataset and as a list."""

import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.autotune import without_autotuning
from keras_unidrop.errors import InputError

Examples = list[tuple[tuple[str, ...], str]]

_STRING = tf.TensorSpec((), tf.string)


def tidy_label(label: str) -> str:
    """A table with a blank cell is often saved with 1.0 where it had 1."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(label.split()))


def as_dataset(examples: Examples) -> tf.data.Dataset:
    """Reverses `as_list`."""
    texts, labels = zip(*examples, strict=True)
    columns = tuple(tf.constant(column) for column in zip(*texts, strict=True))
    inputs = columns[0] if len(columns) == 1 else columns
    return tf.data.Dataset.from_tensor_slices((inputs, tf.constant(labels)))


def as_list(examples: tf.data.Dataset) -> Examples:
    """Returns each example's texts and its label, which may be a number in the dataset."""
    spec: Any = getattr(examples, "element_spec", None)
    is_pair = isinstance(spec, tuple) and len(spec) == 2
    if not is_pair or spec[0] not in (_STRING, (_STRING, _STRING)) or spec[1].shape != ():
        raise InputError(
            "`examples` must be an unbatched tf.data.Dataset of (text, label) or ((text, text), "
            f"label), such as `read_labelled` returns. Received: {spec or type(examples).__name__}"
        )
    if examples.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("`examples` repeats without end. Pass the dataset before `repeat`.")
    found = []
    for batch in without_autotuning(examples.batch(4096)).as_numpy_iterator():
        for *texts, label in zip(*tf.nest.flatten(batch), strict=True):
            name = label.decode() if isinstance(label, bytes) else tidy_label(str(label))
            found.append((tuple(text.decode(errors="replace") for text in texts), name))
    if not found:
        raise InputError("There are no examples.")
    return found


def as_scores(labels: Sequence[str]) -> list[float] | None:
    """Returns the labels as numbers, with a decimal point or comma, or `None` if any is not."""
    if all(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d\d?)?", x, re.I) for x in set(labels)):
        return [float(label.replace(",", ".")) for label in labels]
    return None
