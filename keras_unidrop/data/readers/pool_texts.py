"""Unlabelled texts as a stream, from a file that may have the training data's layout."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_unidrop.data.readers import checks, label_columns
from keras_unidrop.data.readers.columns import Columns
from keras_unidrop.data.readers.lines import File
from keras_unidrop.data.readers.names import Column, fold
from keras_unidrop.data.readers.tables import (
    SEPARATOR_NAMES,
    Table,
    cell_text,
    is_frame,
    is_text_file,
    read_table,
)
from keras_unidrop.errors import InputError

_SAMPLE_LINES = 200


def stream_texts(
    source: Any,
    pairs: bool,
    text: Sequence[Column] = (),
    label: Sequence[Column] = (),
    labels: Collection[str] = (),
    header: bool | None = None,
    advice: str = "",
    **layout: Any,
) -> Iterator[tuple[str, ...]]:
    """Yields the one or two texts of each row, without holding the rows in memory.

    Args:
        source: A table, plain lines, a DataFrame, or a folder with a file for each text.
        pairs: Whether a row has two texts.
        text: The training data's columns of text. They count if there is a choice.
        label: Its columns of labels, which hold no text.
        labels: The labels' names. If each line starts with one, that is no part of the text.
        header: Whether the training data has one. It counts for a table of several columns.
        advice: What to say, in place of the usual message, if no column fits.
        **layout: The training data's other arguments of `read_table`. Each counts where it fits.
    """
    if not is_frame(source) and Path(source).is_dir():
        yield from _folder_texts(Path(source), pairs, layout["encoding"])
        return
    table = read_table(source, "texts") if is_frame(source) else _open(source, labels, **layout)
    has_columns = table.unit != "line" or table.separator
    columns = label_columns.find_columns(table, [*text, *label], header if has_columns else None)
    try:
        indices = _text_columns(columns, pairs, text, label)
    except InputError as error:
        raise InputError(advice or str(error)) from None
    count, shown = 0, []
    for count, (_, texts) in enumerate(columns.rows(indices), 1):
        shown += [checks.show(texts)] if count <= 2 else []
        yield tuple(texts)
    columns.report(count, f"rows, with the text in column {columns.describe(*indices)}", shown)


def _open(path: str, labels: Collection[str], encoding: str | None, **layout: Any) -> Table:
    file = File(path, encoding)
    if file.parts:
        return read_table(path, "texts", sheet=layout["sheet"])
    lines = [*itertools.islice(filter(str.strip, file.start.splitlines()), _SAMPLE_LINES)]
    separator = SEPARATOR_NAMES.get(layout["separator"], layout["separator"])
    starts = {line.split(" ")[0].partition(":")[0] for line in lines}
    if len(starts) > 1 and starts <= {*labels} and not any("\t" in line for line in lines):
        return read_table(path, "labelled", encoding, " ")
    if separator in (None, " ") or 10 * sum(separator in x for x in lines) < 9 * len(lines):
        separator = None
    is_delimited = separator or file.suffix in ("csv", "tsv")
    return read_table(path, "texts", encoding, separator, layout["quote"] if is_delimited else None)


def _text_columns(
    columns: Columns, pairs: bool, text: Sequence[Column], label: Sequence[Column]
) -> list[int]:
    titles = {*map(fold, columns.titles)}
    has_names = text and all(isinstance(name, str) and fold(name) in titles for name in text)
    if columns.width == 1 + pairs and not has_names:
        indices = [*range(columns.width)]
    elif has_names or any(isinstance(column, int) for column in text):
        indices = [*map(columns.index, text)]
    else:
        taken = [columns.index(name) for name in label if fold(str(name)) in titles]
        indices = label_columns.find_texts(columns, taken)
    label_columns.check_model_takes(columns, indices, pairs)
    return indices


def _folder_texts(folder: Path, pairs: bool, encoding: str | None) -> Iterator[tuple[str]]:
    if pairs:
        raise InputError(f"{folder} is a folder, but pairs of texts need a table.")
    for path in folder.rglob("*"):
        if path.is_file() and is_text_file(path.relative_to(folder)):
            yield (cell_text(" ".join(File(path, encoding).lines())),)
