"""A table of texts to label, with its cells as they are stored."""

from typing import Any, NamedTuple

from keras_unidrop.data.readers import checks, label_columns
from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.names import fold
from keras_unidrop.data.readers.tables import Table, cell_text, read_table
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
    named = label_columns.as_column_list(options.pop("text", None), "text")
    header = options.pop("header", None)
    table = read_table(path, "texts", **options)
    columns = label_columns.find_columns(table, named or usual or (), header, has_labels=False)
    if not named and usual and {*map(fold, usual)} <= {*map(fold, columns.titles)}:
        named = [*usual]
    indices = [*map(columns.index, named)]
    if pairs and not indices and columns.width == 2 and not columns.titles:
        indices = [0, 1]
    indices = indices or label_columns.find_texts(columns, [])
    label_columns.check_model_takes(columns, indices, pairs)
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
