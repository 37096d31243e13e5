"""Labelled text as a dataset of `(text, label)` or `((text, text), label)` strings."""

import collections
import logging
import os
import random
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.autotune import without_autotuning
from keras_unidrop.data.readers.columns import Column, select
from keras_unidrop.data.readers.tables import Table, read_table
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)

Examples = list[tuple[tuple[str, ...], str]]

_STRING = tf.TensorSpec((), tf.string)


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text: Column | Sequence[Column] | None = None,
    label: Column | None = None,
    encoding: str | None = None,
) -> tf.data.Dataset:
    """Reads CSV, TSV, JSON Lines or `label text` lines, plain or gzipped, into memory.

    Args:
        path: The file.
        text: The column with the text, or two for sentence pairs: a name in any letter case, or
            a number from 0. By default the only column or pair that can be meant.
        label: The column with the label or the score, likewise.
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.

    Returns:
        A dataset of `(text, label)` or `((text, text), label)` scalar strings.
    """
    return from_table(read_table(path, encoding), text, label, os.fspath(path))


def from_table(
    table: Table, text: Column | Sequence[Column] | None, label: Column | None, name: str
) -> tf.data.Dataset:
    """Returns the examples in a table's columns."""
    examples = select(table, text, label, name)
    return as_dataset([(example.texts, _tidy(example.label)) for example in examples])


def _tidy(label: str) -> str:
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
            name = label.decode() if isinstance(label, bytes) else _tidy(str(label))
            found.append((tuple(text.decode(errors="replace") for text in texts), name))
    if not found:
        raise InputError("There are no examples.")
    return found


def stratified_split(
    examples: tf.data.Dataset, share: float = 0.1, seed: int = 0
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Returns a training and a validation set, with each label in like proportion in both.

    Each label keeps at least one example for training. Scores are split evenly over their range.

    Args:
        examples: Labelled text, as from `read_labelled`.
        share: The part to hold out.
        seed: Another seed holds out other examples.
    """
    checks.check_rate("share", share)
    rows = as_list(examples)
    order = random.Random(seed).sample(range(len(rows)), len(rows))
    scores = as_scores([label for _, label in rows])
    order.sort(key=lambda index: rows[index][1] if scores is None else scores[index])
    left = collections.Counter(label for _, label in rows)
    are_classes = scores is None or all(score.is_integer() for score in scores)
    held: set[int] = set()
    for seen, index in enumerate(order, 1):
        if len(held) < round(seen * share) and (left[rows[index][1]] > 1 or not are_classes):
            held.add(index)
            left[rows[index][1]] -= 1
    if not 0 < len(held) < len(rows):
        raise InputError(f"{len(rows)} examples are too few to hold some out. Pass --valid.")
    logger.info("Held out %d of %d examples for validation, stratified.", len(held), len(rows))
    return (
        as_dataset([row for index, row in enumerate(rows) if index not in held]),
        as_dataset([rows[index] for index in sorted(held)]),
    )


def as_scores(labels: Sequence[str]) -> list[float] | None:
    """Returns the labels as numbers, with a decimal point or comma, or `None` if any is not."""
    if all(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d\d?)?", x, re.I) for x in set(labels)):
        return [float(label.replace(",", ".")) for label in labels]
    return None
