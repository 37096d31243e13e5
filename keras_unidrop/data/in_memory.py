"""Lists, arrays and DataFrames as columns, and sentence pairs in any of these forms."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.pair_chunks import without_autotuning
from keras_unidrop.data.readers.pair_columns import TablePairs
from keras_unidrop.data.readers.tables import is_frame, read_table
from keras_unidrop.errors import InputError


def as_columns(data: Any, name: str, form: str) -> list[Sequence[Any]]:
    """Returns the columns of a list of rows, of a 2-D array, or of a tuple of columns.

    Args:
        data: What the user gave.
        name: The argument's name, for an error message.
        form: What a row is, for an error message.
    """
    parts = [_as_sequence(part) for part in _as_sequence(data) or ()]
    if not parts and _as_sequence(data) is not None:
        raise InputError(f"There are no {name}.")
    if not parts or None in parts:
        found = f"one that holds a single value in place {parts.index(None)}" if parts else None
        raise InputError(
            f"`{name}` must be a tf.data.Dataset, a list, an array or a DataFrame of {form}. "
            f"To read a file, call a reader first. Received: {found or type(data).__name__}"
        )
    sizes = [len(part or ()) for part in parts]
    if len(set(sizes)) > 1:
        odd = next(index for index, size in enumerate(sizes) if size != sizes[0])
        raise InputError(
            f"`{name}` must hold {form}, but item 0 has the length {sizes[0]} and item {odd} has "
            f"the length {sizes[odd]}."
        )
    if not sizes[0]:
        raise InputError(f"There are no {name}.")
    # Two rows of two could also be two columns. Those come as a tuple of lists or arrays.
    is_tuple_of_lists = isinstance(data, tuple) and not isinstance(data[0], tuple)
    if len(parts) <= 3 and (is_tuple_of_lists or sizes[0] > 3):
        return [part or () for part in parts]
    return [[part[index] for part in parts if part] for index in range(sizes[0])]


def _as_sequence(value: Any) -> Sequence[Any] | None:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return None
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array.tolist() if array.ndim else None
    return list(value)


def as_texts(values: Sequence[Any], name: str) -> list[str]:
    """Returns a column of text. Anything else in it, such as a missing value, is an error."""
    for index, value in enumerate(values):
        if not isinstance(value, str | bytes):
            raise InputError(f"`{name}` has {value!r:.40} in place of a text, in item {index}.")
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]


def pairs_dataset(pairs: Any) -> tf.data.Dataset:
    """Returns sentence pairs as a dataset. One that is a dataset already is left as it is."""
    if isinstance(pairs, tf.data.Dataset):
        return pairs
    sides = zip(*as_pairs(pairs), strict=True)
    return tf.data.Dataset.from_tensor_slices(tuple(tf.constant(side) for side in sides))


def as_pairs(pairs: Any) -> list[tuple[str, str]]:
    """Returns a dataset, list, array or DataFrame of pairs, or `(sources, targets)`, as a list."""
    if isinstance(pairs, tf.data.Dataset):
        rows = without_autotuning(pairs).as_numpy_iterator()
        return [(s.decode(errors="replace"), t.decode(errors="replace")) for s, t in rows]
    if is_frame(pairs):
        return list(TablePairs(read_table(pairs, "pairs")))
    columns = as_columns(pairs, "pairs", "(source, target)")
    if len(columns) != 2:
        raise InputError(f"`pairs` must have a source and a target, not {len(columns)} columns.")
    sources, targets = (
        [unicodedata.normalize("NFC", text) for text in as_texts(side, "pairs")] for side in columns
    )
    return list(zip(sources, targets, strict=True))
