"""Labelled text as a dataset of `(text, label)` or `((text, text), label)` strings."""

import os
from collections.abc import Sequence

import tensorflow as tf

from keras_unidrop.data.examples import as_dataset, tidy_label
from keras_unidrop.data.readers.columns import Column, select
from keras_unidrop.data.readers.tables import Table, read_table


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
    return as_dataset([(example.texts, tidy_label(example.label)) for example in examples])
