"""Writes a table back with further columns, and with every cell that it had."""

import csv
import datetime
import decimal
import itertools
import json
import logging
import math
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lxml import etree

from keras_unidrop.data.readers.documents import JsonDocument
from keras_unidrop.data.readers.label_cells import as_score
from keras_unidrop.data.readers.names import fold
from keras_unidrop.data.readers.unlabelled import Unlabelled
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike, atomically

logger = logging.getLogger(__name__)

Added = Mapping[str, Sequence[Any]]

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
# A workbook spells what XML cannot hold as _x001B_, and so the start of such a spelling too.
_NEEDS_ESCAPE = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[\dA-Fa-f]{4}_)"
)


def check_new(out: PathLike) -> None:
    """Raises unless `write_table` may write this file."""
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{out}: the name must end in one of {', '.join(_SUFFIXES)}.")
    if Path(out).exists() or Path(out).is_symlink():
        raise InputError(f"{out} exists, and is never overwritten. Remove it or choose another.")


def write_table(source: Unlabelled, out: PathLike, added: Added) -> None:
    """Writes the table and the added columns to a new file, in the format of its suffix."""
    check_new(out)
    suffix, table = Path(out).suffix.lower(), source.table
    header, keys, rows = _as_records(source)
    added = dict(zip(_free_names(added, keys), added.values(), strict=True))
    has_title = any(any(cells) for _, cells in source.top[:-1])
    if has_title and suffix in (".jsonl", ".json", ".parquet") and not table.document:
        logger.warning("%s has no place for the title above the header.", out)
    with atomically(Path(out)) as path:
        if suffix == ".parquet":
            _write_parquet(
                path, source, {key: [row.get(key) for row in rows] for key in keys}, added
            )
        elif suffix == ".json" and table.document:
            _write_json(path, [_extended(source, table.document, added)])
        elif suffix in (".json", ".jsonl"):
            records = [row | {name: added[name][i] for name in added} for i, row in enumerate(rows)]
            _write_json(path, [records] if suffix == ".json" else records)
        else:
            cells = [[*map(row.get, keys)] for row in rows]
            _write_sheet(path, source, [header, *cells] if header else cells, added)
        check_new(out)


def _write_sheet(path: Path, source: Unlabelled, rows: list[list[Any]], added: Added) -> None:
    """Writes a format that spreadsheets open. `rows` start with the header, if there is one."""
    values = [added, *zip(*added.values(), strict=True)][-len(rows) :]
    new = [[*map(_defused, row)] for row in values]
    grid = [cells for _, cells in source.top[:-1]] + [*map(list.__add__, rows, new)]
    if path.suffix.lower() != ".xlsx":
        _write_delimited(path, grid, "," if path.suffix.lower() == ".csv" else "\t")
    elif source.table.sheet:
        places = [place for place, _ in source.top[-1:] + source.rows]
        _extend_workbook(path, source, dict(zip(places, new, strict=True)))
    else:
        _write_workbook(path, grid)


def _as_records(source: Unlabelled) -> tuple[list[Any] | None, list[str], list[dict[str, Any]]]:
    """Returns the header as it is stored, a distinct key for each column, and the rows by key."""
    table = source.table
    if table.records:
        rows = [record for _, record in table.records()]
        keys = list(dict.fromkeys(key for row in rows for key in row))
        if table.document and table.document.keys:
            keys = [*_free_names(["key"], keys), *keys]
            rows = [
                {keys[0]: key} | row for key, row in zip(table.document.keys, rows, strict=True)
            ]
        return keys, keys, rows
    width = max(len(cells) for _, cells in source.top + source.rows)
    header = source.top[-1][1] if source.top else table.names
    padded = [*(header or ()), *[None] * width][:width]
    keys = []
    for index, name in enumerate(padded):
        name = str(index if name is None else name)
        keys += _free_names([name], keys) if name in keys else [name]
    rows = [dict(zip(keys, cells, strict=False)) for _, cells in source.rows]
    return padded if header else None, keys, rows


def _free_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Gives a number to each name that is taken."""
    used = {*map(fold, taken)}
    numbered = (
        itertools.chain([n], map(f"{n}_".__add__, map(str, itertools.count(2)))) for n in names
    )
    return [next(name for name in each if fold(name) not in used) for each in numbered]


def _defused(value: Any) -> Any:
    """Returns a cell that no spreadsheet takes for a formula. Several labels are joined by "|"."""
    if isinstance(value, list | tuple):
        value = "|".join(map(str, value))
    if not isinstance(value, str) or as_score(value) is not None:
        return value
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _as_text(cell: Any) -> str:
    if isinstance(cell, bool | list | tuple | dict):
        return _as_json(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)


def _as_json(value: Any) -> str:
    """Unlike `json.dumps`, this keeps every digit of a decimal number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(k)}: {_as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    if isinstance(value, decimal.Decimal):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=_as_text)


def _with_floats(cell: Any) -> Any:
    """Returns a cell with a float for each decimal number whose digits a float keeps."""
    if isinstance(cell, dict):
        return {key: _with_floats(value) for key, value in cell.items()}
    if isinstance(cell, list):
        return [*map(_with_floats, cell)]
    is_kept = isinstance(cell, decimal.Decimal) and cell == decimal.Decimal(repr(float(cell)))
    return float(cell) if is_kept else cell


def _write_delimited(path: Path, rows: list[list[Any]], separator: str) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(map(_as_text, row) for row in rows)


def _write_json(path: Path, lines: list[Any]) -> None:
    # This error handler writes half of a surrogate pair as the JSON escape that it came from.
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(_as_json(line) + "\n" for line in lines)


def _extended(source: Unlabelled, document: JsonDocument, added: Added) -> Any:
    """Adds the columns to a JSON document, in its own layout."""
    root, keys = document.root, document.keys
    for name, values in added.items():
        if document.layout == "columns":
            root[name] = dict(zip(keys, values, strict=True)) if keys else values
        elif document.layout == "split":
            root["columns"].append(name)
            root["data"] = [[*row, value] for row, value in zip(root["data"], values, strict=True)]
        elif not source.table.names:  # Each row is an array, and so is any header.
            cells = [name] * bool(source.top) + [*values]
            for (_, row), value in zip(source.top[-1:] + source.rows, cells, strict=True):
                row.append(value)
        else:
            for row, value in zip(document.rows, values, strict=True):
                row[name] = value
            if isinstance(root, dict) and "pandas_version" in str(root.get("schema")):
                root["schema"]["fields"].append({"name": name, "type": "any"})
    return root


def _write_parquet(path: Path, source: Unlabelled, columns: Added, added: Added) -> None:
    import pyarrow.parquet

    file = source.table.file
    if file and file.start.startswith("PAR1"):  # Its columns keep their types and their metadata.
        with file.open() as stream:
            table = pyarrow.parquet.ParquetFile(stream).read()
    else:
        table = pyarrow.table({name: _as_array(cells) for name, cells in columns.items()})
    for name, cells in added.items():
        table = table.append_column(name, _as_array(cells))
    with path.open("wb") as out:
        pyarrow.parquet.write_table(table, out)


def _as_array(cells: Sequence[Any]) -> Any:
    """Returns a column in the one type that holds all its cells, and else as text."""
    import pyarrow

    try:
        plain = _with_floats(cells)
        array = pyarrow.array(plain)
        is_same = array.to_pylist() == plain
        if is_same and "struct<>" not in str(array.type):  # Parquet has no empty objects.
            return array
    except (pyarrow.ArrowException, OverflowError, ValueError, TypeError):
        pass
    texts = (None if cell is None else _as_text(cell) for cell in cells)
    return pyarrow.array(
        [text and text.encode(errors="backslashreplace").decode() for text in texts]
    )


def _sheet_text(cell: Any) -> str:
    text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", _as_text(cell))
    if len(text) > 32767:
        raise InputError(f"An .xlsx cell cannot hold all of {text[:40]!r}... Write .csv.")
    return text


def _write_workbook(path: Path, rows: list[list[Any]]) -> None:
    import openpyxl

    if len(rows) > 1 << 20 or max(map(len, rows)) > 1 << 14:
        raise InputError("An .xlsx sheet holds 1,048,576 rows and 16,384 columns. Write .csv.")
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = book.active.cell(number, column)
            if value is None or isinstance(value, bool) or _is_sheet_date(value):
                cell.value = value
            else:  # The type is set last, or openpyxl takes "=1+1" for a formula and rounds floats.
                cell.value = _sheet_text(value)
                cell.data_type = "n" if _is_sheet_number(value) else "s"
    book.save(path)


def _is_sheet_number(value: Any) -> bool:
    """A spreadsheet shows 15 digits of a whole number, so a longer id must be text."""
    if isinstance(value, int):
        return abs(value) < 10**15
    return isinstance(_with_floats(value), float) and math.isfinite(value)


def _is_sheet_date(value: Any) -> bool:
    is_finer = any(getattr(value, name, 0) for name in ("tzinfo", "microsecond", "nanosecond"))
    return isinstance(value, datetime.date) and value.year > 1900 and not is_finer


def _extend_workbook(path: Path, source: Unlabelled, added: dict[int, list[Any]]) -> None:
    """Copies a workbook, and adds cells to some rows of the table's sheet.

    Saving it through openpyxl would lose its charts, and the results of its formulas.
    """
    assert source.table.file
    parser = etree.XMLParser(resolve_entities=False)
    with source.table.file.open() as stream, zipfile.ZipFile(stream) as old:
        book, links = (
            etree.fromstring(old.read(f"xl/{part}"), parser)
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        link = book.xpath("string(*/*[@name = $n]/@*[local-name() = 'id'])", n=source.table.sheet)
        target = links.xpath("string(*[@Id = $link]/@Target)", link=link)
        member = target[1:] if target.startswith("/") else f"xl/{target}"
        sheet = etree.fromstring(old.read(member), parser)
        _add_cells(sheet, added)
        parts = {name: old.read(name) for name in old.namelist()}
    parts[member] = etree.tostring(sheet, encoding="UTF-8", xml_declaration=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in parts.items():
            new.writestr(name, content)


def _add_cells(sheet: Any, added: dict[int, list[Any]]) -> None:
    from openpyxl.utils import coordinate_to_tuple, get_column_letter

    space = f"{{{etree.QName(sheet).namespace}}}"
    rows: dict[int, tuple[Any, dict[int, Any]]] = {}
    number = 0
    for row in sheet.iter(f"{space}row"):  # A row or a cell without an address follows the last.
        number, column = int(row.get("r", number + 1)), 0
        rows[number] = row, {}
        for cell in row.iter(f"{space}c"):
            column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
            rows[number][1][column] = cell
    width = max(column for _, cells in rows.values() for column, cell in cells.items() if len(cell))
    for number in added.keys() & rows.keys():
        row, cells = rows[number]
        for column, value in enumerate(added[number], width + 1):
            if value is None:
                continue
            cell = cells.setdefault(column, etree.Element(f"{space}c"))
            is_text = isinstance(value, str)
            cell.attrib.update(
                {"r": f"{get_column_letter(column)}{number}", "t": "inlineStr" if is_text else "n"}
            )
            holder = etree.SubElement(cell, f"{space}is") if is_text else cell
            etree.SubElement(holder, space + ("t" if is_text else "v")).text = _sheet_text(value)
        row.attrib.pop("spans", None)
        row[:] = [cells[column] for column in sorted(cells)]
    for size in sheet.iterfind(f"{space}dimension"):
        size.set("ref", f"A1:{get_column_letter(width + max(map(len, added.values())))}{max(rows)}")
