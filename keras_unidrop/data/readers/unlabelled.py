"""A table of texts to label, and the same table written back with further columns."""

import csv
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_unidrop.data.readers import label_columns
from keras_unidrop.data.readers.columns import Column, Columns, fold
from keras_unidrop.data.readers.label_cells import as_score
from keras_unidrop.data.readers.tables import cell_text, read_table
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike, atomically

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")


def check_new(out: PathLike) -> None:
    """Raises unless `Unlabelled.write` may write this file."""
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{out}: the name must end in one of {', '.join(_SUFFIXES)}.")
    if Path(out).exists() or Path(out).is_symlink():
        raise InputError(f"{out} exists, and is never overwritten. Remove it or choose another.")


def read_unlabelled(
    path: PathLike,
    *,
    text: Any = None,
    usual: Sequence[Column] | None = None,
    pairs: bool,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
) -> "Unlabelled":
    """Reads a table whose rows have one text each, or two if `pairs`.

    `usual` are the text's columns in the training data. They count if the table has columns of
    these names, and `text` names none. The other arguments are those of `read_labelled`.
    """
    named = label_columns.as_column_list(text, "text")
    table = read_table(path, encoding, separator, quote)
    columns = label_columns.find_columns(table, named or usual or ())
    if not named and usual and {*map(fold, usual)} <= {*map(fold, columns.titles)}:
        named = [*usual]
    indices = [*map(columns.index, named)]
    if pairs and not indices and columns.width == 2 and not columns.titles:
        indices = [0, 1]
    indices = indices or label_columns.find_texts(columns, [])
    if len(indices) != 1 + pairs:
        needed = "a pair of texts. Name two columns" if pairs else "one text. Name its column"
        raise columns.error(f"the model takes {needed} with --text.")
    return Unlabelled(columns, indices)


class Unlabelled:
    """A table in memory, with its cells as they were stored.

    Attributes:
        texts: The one or two texts of each row, which may be blank.
    """

    def __init__(self, columns: Columns, indices: list[int]) -> None:
        rows = list(columns.table.rows())
        while not rows[-1][1] or rows[-1][1] == [""]:  # Empty lines at the end are no rows.
            rows.pop()
        start = 0
        if columns.header_place is not None:
            start = 1 + [place for place, _ in rows].index(columns.header_place)
        for place, cells in rows[start:]:
            columns.check_width(place, cells, needed=0)
        width = max(len(cells) for _, cells in rows)
        padded = [[*cells, *[None] * (width - len(cells))] for _, cells in rows]
        self._above, self._rows = padded[: max(start - 1, 0)], padded[start:]
        self._header = padded[start - 1] if start else columns.table.names
        self._file = columns.table.file
        self.texts = [tuple(cell_text(row[index]) for index in indices) for row in self._rows]
        shown = [" + ".join(repr(text[:70]) for text in each) for each in self.texts[:2]]
        what = f"rows, with the text in column {columns.describe(*indices)}"
        columns.report(len(self.texts), what, shown)

    def write(self, out: PathLike, added: Mapping[str, Sequence[Any]]) -> None:
        """Writes the table and the added columns to a new file, in the format of its suffix."""
        check_new(out)
        suffix = Path(out).suffix.lower()
        keys = _distinct([*(self._header or [None] * len(self._rows[0])), *added])
        new = {
            key: [value.tolist() if hasattr(value, "tolist") else value for value in values]
            for key, values in zip(keys[len(self._rows[0]) :], added.values(), strict=True)
        }
        with atomically(Path(out)) as partial:
            if suffix == ".parquet":
                self._write_parquet(partial, keys, new)
            elif suffix in (".json", ".jsonl"):
                rows = [dict(zip(keys, row, strict=True)) for row in self._joined(new, lambda x: x)]
                _write_json(partial, [rows] if suffix == ".json" else rows)
            else:
                header = [[*self._header, *map(_defused, new)]] if self._header else []
                sheet = [*self._above, *header, *self._joined(new, _defused)]
                if suffix == ".xlsx":
                    _write_workbook(partial, sheet)
                else:
                    _write_delimited(partial, sheet, "," if suffix == ".csv" else "\t")
            check_new(out)

    def _joined(self, new: dict[str, list], convert: Callable[[Any], Any]) -> list[list[Any]]:
        rows = zip(self._rows, *new.values(), strict=True)
        return [[*cells, *map(convert, values)] for cells, *values in rows]

    def _write_parquet(self, path: Path, keys: list[str], new: dict[str, list]) -> None:
        import pyarrow.parquet

        if self._file and self._file.start.startswith("PAR1"):  # Its columns keep their types.
            with self._file.open() as stream:
                arrays = pyarrow.parquet.ParquetFile(stream).read().columns
        else:
            arrays = []
            for cells in zip(*self._rows, strict=True):
                try:
                    arrays.append(pyarrow.array(cells))
                except (pyarrow.ArrowException, OverflowError):  # A column has one type.
                    arrays.append(pyarrow.array([*map(_as_text, cells)]))
        with path.open("wb") as file:
            pyarrow.parquet.write_table(pyarrow.table([*arrays, *new.values()], names=keys), file)


def _distinct(names: list[Any]) -> list[str]:
    """Gives a number to each name that is missing or already taken."""
    found: dict[str, str] = {}
    for index, name in enumerate(names):
        name = str(index if name is None else name)
        candidates = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        free = next(candidate for candidate in candidates if fold(candidate) not in found)
        found[fold(free)] = free
    return list(found.values())


def _defused(value: Any) -> Any:
    """Returns a cell that no spreadsheet takes for a formula. Several labels are joined by "|"."""
    if isinstance(value, list | tuple):
        value = "|".join(map(str, value))
    if not isinstance(value, str) or as_score(value) is not None:
        return value
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else cell_text(cell)


def _write_delimited(path: Path, rows: list[list[Any]], separator: str) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(map(_as_text, row) for row in rows)


def _write_json(path: Path, lines: list[Any]) -> None:
    # This error handler writes half of a surrogate pair as the JSON escape that it came from.
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(line, ensure_ascii=False, default=str) + "\n" for line in lines)


def _write_workbook(path: Path, rows: list[list[Any]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(rows) > 1 << 20:
        raise InputError("An .xlsx sheet holds at most 1,048,576 rows. Write .csv.")
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            is_plain = not isinstance(value, list | dict | bytes) and not getattr(
                value, "tzinfo", 0
            )
            value = value if is_plain else cell_text(value)
            if isinstance(value, str) and (
                len(value) > 32767 or ILLEGAL_CHARACTERS_RE.search(value)
            ):
                raise InputError(
                    f"Row {number} has a control character or over 32,767 characters, which an "
                    ".xlsx cell cannot hold. Write .csv."
                )
            cell = book.active.cell(number, column, value)
            if cell.data_type == "f":  # Text that starts with "=" stays text.
                cell.data_type = "s"
    book.save(path)
