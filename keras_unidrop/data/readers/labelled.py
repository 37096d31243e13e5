"""Labelled text as a dataset of `(text, label)` or `((text, text), label)` strings."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.examples import as_dataset, as_weighted
from keras_unidrop.data.readers.names import Column
from keras_unidrop.data.readers.selection import Options, select
from keras_unidrop.data.readers.tables import as_sources, read_table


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
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    skip_unlabelled: bool | None = None,
) -> tf.data.Dataset:
    """Reads labelled text into memory, and checks it.

    Args:
        path: A file, a folder with a folder for each class, a DataFrame, or a list of these.
        text: The column with the text, or two for sentence pairs: a name in any letter case, or
            a number from 0. By default the only column or pair that can be meant.
        label: The column with the label or the score, likewise, or several columns of 0s and 1s.
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.
        multi_label: Whether an example may have several labels, or none. By default it may if
            the labels are lists.
        weight: The column with each example's weight.
        separator: What stands between the cells of a text file, such as ";" or "tab".
        quote: The character around its quoted cells, or "none".
        sheet: The name of a workbook's sheet.
        header: Whether the table has a header. By default its first rows decide.
        decimal: The decimal mark, "." or ",", for scores such as 1,150 that fit both.
        skip_unlabelled: Whether to leave out the rows whose label is blank or, like NA, marks a
            missing one. With `False`, such a mark is a class. By default it is an error.

    Returns:
        A dataset of `(text, label)` or `((text, text), label)` strings. Several labels are a
        vector. With `weight`, each example has a float32 as its third part.
    """
    layout = {"encoding": encoding, "separator": separator, "quote": quote, "sheet": sheet}
    columns = {"text": text, "label": label, "weight": weight, "header": header}
    labels = {"multi_label": multi_label, "decimal": decimal, "skip_unlabelled": skip_unlabelled}
    return as_dataset(*as_weighted(read_rows(path, **layout, **columns, **labels)))


def read_rows(path: Any, **options: Any) -> list[tuple]:
    """Returns as a list what `read_labelled` returns as a dataset."""
    layout = [options.pop(name, None) for name in ("encoding", "separator", "quote", "sheet")]
    return select(
        [read_table(s, "labelled", *layout) for s in as_sources(path)], Options(**options)
    )
