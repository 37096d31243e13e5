"""Labelled text as a dataset of `(text, label)` or `((text, text), label)` strings."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.examples import as_dataset, as_weighted
from keras_unidrop.data.readers.columns import Column
from keras_unidrop.data.readers.selection import select
from keras_unidrop.data.readers.tables import as_sources, read_table
from keras_unidrop.errors import InputError


def read_labelled(
    path: Any,
    *,
    text: Column | Sequence[Column] | None = None,
    label: Column | Sequence[Column] | None = None,
    encoding: str | None = None,
    multi_label: bool | None = None,
    weight: Column | None = None,
    separator: str | None = None,
    quote: str | None = None,
) -> tf.data.Dataset:
    """Reads labelled text into memory, and checks it.

    Args:
        path: CSV, TSV, JSON, JSON Lines, Parquet, xlsx, fastText or `label text` lines, plain or
            packed; a folder with a folder for each class; a DataFrame; or a list of these.
        text: The column with the text, or two for sentence pairs: a name in any letter case, or
            a number from 0. By default the only column or pair that can be meant.
        label: The column with the label or the score, likewise, or several columns of 0s and 1s.
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.
        multi_label: Whether an example may have several labels, or none. By default it may if
            the labels are lists.
        weight: The column with each example's weight.
        separator: What stands between the cells of a text file, such as ";" or "tab".
        quote: The character around its quoted cells, or "none".

    Returns:
        A dataset of `(text, label)` or `((text, text), label)` strings. Several labels are a
        vector. With `weight`, each example has a float32 as its third part.
    """
    layout = {"encoding": encoding, "separator": separator, "quote": quote}
    rows = read_rows(path, text=text, label=label, multi_label=multi_label, weight=weight, **layout)
    return as_dataset(*as_weighted(rows))


def read_rows(
    path: Any,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    **columns: Any,
) -> list[tuple]:
    """Returns as a list what `read_labelled` returns as a dataset."""
    tables = [read_table(s, encoding, separator, quote, has_labels=True) for s in as_sources(path)]
    parts = [select(table, **columns) for table in tables]
    if len({len(part[0][0]) for part in parts}) > 1:
        raise InputError(f"Only some of {[table.name for table in tables]} have sentence pairs.")
    if len({type(part[0][1]) for part in parts}) > 1:  # In one file, no example has two labels.
        parts = [select(table, **columns | {"multi_label": True}) for table in tables]
    return [example for part in parts for example in part]
