"""The rows of JSON, Parquet and xlsx files, each parsed by its library."""

import decimal
import itertools
import json
import logging
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.lines import File
from keras_unidrop.data.readers.names import is_usual
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Record = tuple[Any, dict[Any, Any]]  # Where it is, and its values by their column's name.

_MAX_JSON_LINE_BYTES = 256 << 20  # A whole JSON document is often one line.
_JSON = json.JSONDecoder(parse_float=decimal.Decimal)  # Every digit stays.


class JsonDocument(NamedTuple):
    """A table in JSON. Where `root` holds it row by row, `rows` are those very objects."""

    root: Any
    layout: str  # "rows", "columns", or pandas's "split".
    rows: list[Any]
    keys: list[Any] | None = None  # The rows' own keys, if they have any.


def _parse_json(text: str, name: str, first_line: int) -> Any:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(f"{name}, line {line}: this is not valid JSON ({cause}).") from None


def is_json_lines(file: File) -> bool:
    """Whether a JSON file has an object on each line, and is not one document."""
    lines = list(itertools.islice(filter(str.strip, file.lines(_MAX_JSON_LINE_BYTES)), 2))
    has_two = len(lines) == 2 and lines[0].rstrip().endswith("}")
    return file.start.startswith("{") and (file.suffix == "jsonl" or has_two)


def json_lines(file: File) -> Iterator[Record]:
    """Yields the object on each line."""
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            record = _parse_json(line, file.name, number)
            if not isinstance(record, dict):
                raise InputError(f"{file.name}, line {number}: JSON Lines has one object a line.")
            yield number, record


def json_document(file: File) -> JsonDocument:
    """Finds the rows in an array, or in an object in any of the layouts that pandas writes."""
    root = _parse_json("\n".join(file.lines(_MAX_JSON_LINE_BYTES)), file.name, 1)
    try:
        found = _table_in(root) if isinstance(root, dict) else JsonDocument(root, "rows", root)
        if set(map(type, found.rows)) in ({dict}, {list}):
            return found
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{file.name} is JSON, but no table. Give an array with an object for each row, or an "
        "object with an array for each column, all of one length."
    )


def _table_in(root: dict[str, Any]) -> JsonDocument:
    if {"columns", "data"} <= root.keys():
        rows = [dict(zip(root["columns"], row, strict=True)) for row in root["data"]]
        return JsonDocument(root, "split", rows, root.get("index"))
    arrays = [value for value in root.values() if isinstance(value, list) and value]
    if len(arrays) == 1 and isinstance(arrays[0][0], dict):  # {"version": 1, "data": [...]}
        return JsonDocument(root, "rows", arrays[0])
    if len(arrays) == len(root):
        rows = [dict(zip(root, row, strict=True)) for row in zip(*arrays, strict=True)]
        return JsonDocument(root, "columns", rows)
    if not all(isinstance(value, dict) for value in root.values()):
        return JsonDocument(root, "rows", [root])
    inner = list(dict.fromkeys(key for value in root.values() for key in value))
    if _likeness_to_names(inner) > _likeness_to_names(root):
        return JsonDocument(root, "rows", [*root.values()], [*root])
    rows = [{name: column.get(key) for name, column in root.items()} for key in inner]
    return JsonDocument(root, "columns", rows, inner)


def _likeness_to_names(keys: Collection[str]) -> tuple[bool, bool, int]:
    """Columns have usual names, or else no numbers for names, or else are fewer than the rows."""
    return any(map(is_usual, keys)), not all(map(str.isdecimal, keys)), -len(keys)


def class_name(value: Any, names: Sequence[str]) -> Any:
    """Returns the name of a class's index, or of each in a list. -1, for no label, stays."""
    if names and isinstance(value, list):
        return [class_name(item, names) for item in value]
    return names[value] if names and value is not None and 0 <= value < len(names) else value


def declared_classes(feature: Any) -> list[str]:
    """Returns the names in a `ClassLabel` of Hugging Face's, or in a list of one."""
    feature = feature[0] if isinstance(feature, list) else feature or {}
    feature = feature.get("feature", feature)
    return feature["names"] if feature.get("_type") == "ClassLabel" else []


def parquet_columns(file: File) -> tuple[list[str], dict[str, Any]]:
    """Checks the file's size. Returns its columns' names, and Hugging Face's features, if any."""
    import pyarrow.parquet

    with file.open() as stream:
        table = pyarrow.parquet.ParquetFile(stream)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        file.check_unpacked(sum(c.total_uncompressed_size + c.num_values for c in chunks))
        # A value that is stored once may be in every row, so it is measured before it is repeated.
        # Arrow cannot do that for values that are stored as changes. Those come a few at a time.
        changes = {c.path_in_schema for c in chunks if any("DELTA" in e for e in c.encodings)}
        size = 0
        for path in {c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY"}:
            column = pyarrow.parquet.ParquetFile(stream, read_dictionary={path} - changes)
            for batch in column.iter_batches(8 if path in changes else 1 << 16, columns=[path]):
                size += sum(map(_unpacked_size, batch.columns))
                file.check_unpacked(size)
        notes = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        return table.schema_arrow.names, notes.get("info", {}).get("features", {})


def _unpacked_size(array: Any) -> int:
    import pyarrow.compute

    if isinstance(array, pyarrow.DictionaryArray):
        sizes = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return sizes.sum().as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    return _unpacked_size(array.values) if hasattr(array, "values") else array.nbytes


def parquet_rows(file: File) -> Iterator[Row]:
    """Yields each row."""
    import pyarrow.parquet

    with file.open() as stream:
        batches = pyarrow.parquet.ParquetFile(stream).iter_batches(1024, use_threads=False)
        rows = (row for batch in batches for row in zip(*map(_values, batch.columns), strict=True))
        yield from enumerate(map(list, rows), 1)


def _values(array: Any) -> list[Any]:
    try:
        return array.to_pylist()
    except ValueError:  # Without pandas, Python has no type for nanoseconds.
        if array.type.num_fields:
            return [array.slice(index, 1).to_string(window=1 << 20) for index in range(len(array))]
        return array.cast("string").to_pylist()


def workbook_rows(file: File, name: str | None) -> tuple[str, list[Row]]:
    """Returns the name and the rows of a sheet: by default, of the first visible with a table."""
    import openpyxl

    with file.open() as stream, warnings.catch_warnings(action="ignore"):  # They are on styles.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        names = [name] if name else [s.title for s in book if s.sheet_state == "visible"]
        found = {s.title: rows for s in book if s.title in names and (rows := _rows(file, s))}
    if not found:
        raise InputError(f"{file.name} has no data in {name or 'any'!r} of {book.sheetnames}.")
    # A sheet of notes has one column.
    title = max(found, key=lambda title: any(len(cells) > 1 for _, cells in found[title]))
    if alike := [other for other in found if other != title and found[other][0] == found[title][0]]:
        raise InputError(
            f"{file.name}: the sheets {[title, *alike]} hold tables of one kind. Name the one to "
            "read with --sheet (sheet= in Python). To use them all, save each as a file."
        )
    if others := [other for other in found if other != title]:
        logger.warning("%s: read the sheet %r, not %s (see --sheet).", file.name, title, others)
    return title, found[title]


def _rows(file: File, sheet: Any) -> list[Row]:
    """Returns the rows up to the last with a value. A formula gives its last result."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs store wrong ones.
    rows: list[Row] = []
    size = 0
    for number, stored in enumerate(sheet.iter_rows(values_only=True), 1):
        size += 16 + len(stored)
        if stored.count(None) < len(stored):  # Cells with only a style are no data.
            width = max(place for place, cell in enumerate(stored, 1) if cell is not None)
            cells = [unescape(cell) if isinstance(cell, str) else cell for cell in stored[:width]]
            size += sum(8 + len(str(cell or "")) for cell in cells)
            file.check_unpacked(size + 256 * number)
            rows += [*((blank, []) for blank in range(len(rows) + 1, number)), (number, cells)]
        file.check_unpacked(size)
    return rows
