"""Texts without labels: a table to label, and a stream of texts to learn from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from keras_unidrop.data.readers import checks, label_columns
from keras_unidrop.data.readers.columns import Columns
from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.lines import File
from keras_unidrop.data.readers.names import fold
from keras_unidrop.data.readers.tables import (
    Content,
    Table,
    cell_text,
    is_frame,
    is_text_file,
    read_table,
)
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike


class Unlabelled(NamedTuple):
    """A table in memory."""

    table: Table
    top: list[Row]  # Any title, and then the header, if that is one of the rows.
    rows: list[Row]
    texts: list[tuple[str, ...]]  # The one or two texts of each row, which may be blank.


def read_unlabelled(path: PathLike, pairs: bool, usual: Any = None, **options: Any) -> Unlabelled:
    """Reads a table whose rows have one text each, or two if `pairs`.

    `usual` are the text's columns in the training data. They count if the table has columns of
    these names, and `text` names none. The options are those of `read_labelled`.
    """
    named, header = options.pop("text", None), options.pop("header", None)
    table = read_table(path, "texts", **options)
    columns, indices = _text_columns(table, pairs, usual, named, header)
    rows = list(table.rows())
    while rows[-1][1] in ([], [""]) and not table.names:  # Empty lines at the end are no rows.
        rows.pop()
    start = sum(place <= (columns.header_place or 0) for place, _ in rows)
    for place, cells in rows[start:]:
        columns.check_width(place, cells, needed=0)
    padded = ([*cells, *[None] * (max(indices) + 1 - len(cells))] for _, cells in rows[start:])
    texts = [tuple(cell_text(cells[index]) for index in indices) for cells in padded]
    shown = [*map(checks.show, texts[:2])]
    columns.report(len(texts), f"rows, with the text in column {columns.describe(*indices)}", shown)
    return Unlabelled(table, rows[:start], rows[start:], texts)


def stream_texts(
    source: Any, pairs: bool, usual: Any = None, content: Content = "texts", **options: Any
) -> Iterator[tuple[str, ...]]:
    """Yields the texts of each row that has them, without holding the rows in memory.

    `source` may also be a DataFrame, or a folder with a file for each text. The other arguments
    are `read_unlabelled`'s, and `content` is "labelled" for a table that has some labels.
    """
    named, header = options.pop("text", None), options.pop("header", None)
    if not is_frame(source) and Path(source).is_dir():
        yield from _folder_texts(Path(source), pairs, options.get("encoding"))
        return
    columns, indices = _text_columns(
        read_table(source, content, **options), pairs, usual, named, header
    )
    count, shown = 0, []
    for count, (_, texts) in enumerate(columns.rows(indices), 1):
        shown += [checks.show(texts)] if count <= 2 else []
        yield tuple(texts)
    columns.report(count, f"rows, with the text in column {columns.describe(*indices)}", shown)


def _folder_texts(folder: Path, pairs: bool, encoding: str | None) -> Iterator[tuple[str]]:
    if pairs:
        raise InputError(f"{folder} is a folder, but pairs of texts need a table.")
    for path in folder.rglob("*"):
        if path.is_file() and is_text_file(path.relative_to(folder)):
            yield (cell_text(" ".join(File(path, encoding).lines())),)


def _text_columns(
    table: Table, pairs: bool, usual: Any, text: Any, header: bool | None
) -> tuple[Columns, list[int]]:
    named = label_columns.as_column_list(text, "text")
    columns = label_columns.find_columns(table, named or usual or (), header, has_labels=False)
    if not named and usual and {*map(fold, usual)} <= {*map(fold, columns.titles)}:
        named = [*usual]
    indices = [*map(columns.index, named)]
    if pairs and not indices and columns.width == 2 and not columns.titles:
        indices = [0, 1]
    indices = indices or label_columns.find_texts(columns, [])
    if len(indices) != 1 + pairs:
        needed = "a pair of texts. Name two columns" if pairs else "one text. Name its column"
        raise columns.error(f"the model takes {needed} with --text.")
    columns.check_text(indices)
    return columns, indices
