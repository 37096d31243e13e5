"""Labelled text in memory, as a dataset and as a list."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.in_memory import as_columns, as_texts
from keras_unidrop.data.pair_chunks import without_autotuning
from keras_unidrop.data.readers.checks import SAMPLE_ROWS, check_not_tags
from keras_unidrop.data.readers.label_cells import Label as Label
from keras_unidrop.data.readers.label_cells import as_scores, plain_numbers, tidy_label
from keras_unidrop.data.readers.selection import Options, select
from keras_unidrop.data.readers.tables import is_frame, read_table
from keras_unidrop.errors import InputError

Examples = list[tuple[tuple[str, ...], Any]]  # Each example's one or two texts, and its `Label`.

_STRING = tf.TensorSpec((), tf.string)
_FORM = "(text, label) or ((text, text), label), with an optional third part, the weight"
_SEVERAL = (list, tuple, set, frozenset, np.ndarray)


def is_multi_label(rows: Examples) -> bool:
    """Whether each example has a tuple of labels."""
    return isinstance(rows[0][1], tuple)


def as_dataset(
    examples: Examples, weights: Sequence[float] | np.ndarray | None = None
) -> tf.data.Dataset:
    """Reverses `as_weighted`. A multi-label example has a vector of strings as its label."""
    sides = range(len(examples[0][0]))
    columns = tuple(tf.constant([texts[side] for texts, _ in examples]) for side in sides)
    inputs = columns[0] if len(columns) == 1 else columns
    labels = [label for _, label in examples]
    extra = () if weights is None else (np.asarray(weights, "float32"),)
    if not is_multi_label(examples):
        return tf.data.Dataset.from_tensor_slices((inputs, tf.constant(labels), *extra))
    names = tf.constant([name for label in labels for name in label], tf.string)
    ragged = tf.RaggedTensor.from_row_lengths(names, [len(label) for label in labels])
    # After `map`, a slice of a ragged tensor is described as the ordinary vector that it is.
    return tf.data.Dataset.from_tensor_slices((inputs, ragged, *extra)).map(lambda *parts: parts)


def as_list(examples: Any) -> Examples:
    """Returns each example's texts and its label, without its weight."""
    return as_weighted(examples)[0]


def as_weighted(examples: Any) -> tuple[Examples, np.ndarray | None]:
    """Returns the examples as a list, and their float32 weights if they have any.

    Args:
        examples: A dataset, list or 2-D array of examples; `(texts, labels)` or `(texts, labels,
            weights)`; or a DataFrame, whose columns are found as a file's are. A label may be a
            number. Several labels are a list of names or ids, or a row of 0s and 1s.
    """
    if isinstance(examples, tf.data.Dataset):
        columns = _dataset_columns(examples)
    elif is_frame(examples):
        return select([read_table(examples, "labelled")], Options()), None
    elif _is_list_of_examples(examples):
        return examples, None
    else:
        columns = as_columns(examples, "examples", _FORM)
    if len(columns) == 3 and isinstance(columns[2][0], str | bytes):  # (text, text, label)
        columns = [list(zip(columns[0], columns[1], strict=True)), columns[2]]
    if len(columns) not in (2, 3):
        raise InputError(f"`examples` must hold {_FORM}. Received {len(columns)} columns.")
    texts = _texts(columns[0])
    if isinstance(columns[1][0], _SEVERAL):
        lists = (x if isinstance(x, _SEVERAL) else [x] for x in columns[1][:SAMPLE_ROWS])
        cells = [str([_label_name(item, index) for item in x]) for index, x in enumerate(lists)]
        check_not_tags(texts, cells, "`examples`")
    rows = list(zip(texts, _labels(columns[1]), strict=True))
    return rows, _weights(columns[2], rows) if len(columns) == 3 else None


def _is_list_of_examples(examples: Any) -> bool:
    """Whether `as_list` has nothing left to do. A run passes its rows on many times."""
    if not isinstance(examples, list) or set(map(type, examples)) != {tuple}:
        return False
    if set(map(len, examples)) != {2} or {type(texts) for texts, _ in examples} != {tuple}:
        return False
    return (
        {len(texts) for texts, _ in examples} in ({1}, {2})
        and {type(text) for texts, _ in examples for text in texts} == {str}
        and {type(label) for _, label in examples} == {str}
    )


def _dataset_columns(examples: tf.data.Dataset) -> list[Sequence[Any]]:
    spec: Any = examples.element_spec
    has_texts = (
        isinstance(spec, tuple) and len(spec) in (2, 3) and spec[0] in (_STRING, (_STRING,) * 2)
    )
    if not has_texts or not all(hasattr(part, "shape") for part in spec[1:]):
        raise InputError(
            f"`examples` must be an unbatched tf.data.Dataset of {_FORM}, such as `read_labelled` "
            f"returns. Received: {spec}"
        )
    if examples.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("`examples` repeats without end. Pass the dataset before `repeat`.")
    flat: list[list[Any]] = [[] for _ in tf.nest.flatten(spec)]
    for batch in without_autotuning(examples.ragged_batch(4096)):
        for column, part in zip(flat, tf.nest.flatten(batch), strict=True):
            column.extend(part.to_list() if isinstance(part, tf.RaggedTensor) else part.numpy())
    if not flat[0]:
        raise InputError("There are no examples.")
    return [*flat] if spec[0] == _STRING else [list(zip(*flat[:2], strict=True)), *flat[2:]]


def _texts(values: Sequence[Any]) -> list[tuple[str, ...]]:
    if not isinstance(values[0], _SEVERAL):
        return [(text,) for text in as_texts(values, "examples")]
    for index, value in enumerate(values):
        if not isinstance(value, _SEVERAL) or not 0 < len(value) == len(values[0]) <= 2:
            raise InputError(
                f"Each example has one text, or each has two, but item {index} has {value!r:.80}."
            )
    sides = zip(*values, strict=True)
    return list(zip(*(as_texts(side, "examples") for side in sides), strict=True))


def _labels(values: Sequence[Any]) -> list[Any]:
    if not any(issubclass(kind, _SEVERAL) for kind in set(map(type, values))):
        names = [_label_name(value, index) for index, value in enumerate(values)]
        if as_scores(names):  # This raises if 1,150 may be 1150 or 1.15.
            plain_numbers([name for name in {*names} if "," in name], None, lambda _: "`examples`")
        return names
    lists = [list(value) if isinstance(value, _SEVERAL) else [value] for value in values]
    is_multi_hot = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
    if is_multi_hot and all(item in (0, 1) for items in lists for item in items):
        lists = [[place for place, is_on in enumerate(items) if is_on] for items in lists]
    return [
        tuple(sorted({_label_name(item, index) for item in items}))
        for index, items in enumerate(lists)
    ]


def _label_name(value: Any, index: int) -> str:
    if isinstance(value, str | bytes):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if isinstance(value, numbers.Real | np.bool_) and value == value:  # NaN is a missing value.
        return tidy_label(str(value))
    raise InputError(f"`examples` has {value!r:.40} in place of a label, in item {index}.")


def _weights(values: Sequence[Any], rows: Examples) -> np.ndarray:
    for index, value in enumerate(values):
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
            raise InputError(
                f"An example's third part is its weight, a number from 0 up, but item {index} "
                f"has {value!r:.40}. Write a pair of texts as ((text, text), label)."
            )
    names = {label for _, label in rows if isinstance(label, str)}
    if len(names) > max(10, len(rows) // 2) and as_scores([*names]) is None:
        raise InputError(
            "An example's third part is its weight, but the second parts look like texts and not "
            "like labels. Write a pair of texts as ((text, text), label)."
        )
    if not any(values):
        raise InputError("Every example has the weight 0.")
    return np.array(values, "float32")
