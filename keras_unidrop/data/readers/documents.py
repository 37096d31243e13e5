"""The records of JSON, Parquet, xlsx and XML files, each parsed by its library."""

import json
import logging
import re
import warnings
from collections.abc import Iterator
from typing import Any

from lxml import etree

from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.lines import File
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Record = tuple[Any, dict[Any, Any]]  # Where it is, and its values by their column's name.

MAX_JSON_LINE_BYTES = 256 << 20  # A whole JSON document is often one line.
XML_START = re.compile(r"<(\?xml|!DOCTYPE|tmx|mteval|(src|ref|tst)set)\b")


class _Decimal(float):
    """A JSON number that prints as it was written: 4.750 stays 4.750."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


_JSON = json.JSONDecoder(parse_float=_Decimal)


def _parse_json(text: str, name: str, first_line: int) -> Any:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(f"{name}, line {line}: this is not valid JSON ({cause}).") from None


def json_lines(file: File) -> Iterator[Record]:
    """Yields the object on each line."""
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            record = _parse_json(line, file.name, number)
            if not isinstance(record, dict):
                raise InputError(f"{file.name}, line {number}: JSON Lines has one object a line.")
            yield number, record


def json_document(file: File) -> list[Record]:
    """Returns the records of an array, or of an object in any of the layouts that pandas writes."""
    data = _parse_json("\n".join(file.lines(MAX_JSON_LINE_BYTES)), file.name, 1)
    try:
        if isinstance(data, dict):
            data = _rows_of_object(data)
        return [(number, _as_dict(item)) for number, item in enumerate(data, 1)]
    except (TypeError, ValueError, KeyError):
        raise InputError(
            f"{file.name} is JSON, but no table. Give an array with an object for each row, or an "
            "object with an array for each column, all of one length."
        ) from None


def _rows_of_object(data: dict[str, Any]) -> list[Any]:
    if {"columns", "data"} <= data.keys():
        return [dict(zip(data["columns"], row, strict=True)) for row in data["data"]]
    arrays = [value for value in data.values() if isinstance(value, list) and value]
    if len(arrays) == 1 and isinstance(arrays[0][0], dict):  # {"version": 1, "data": [...]}
        return arrays[0]
    if not all(isinstance(value, list | dict) for value in data.values()):
        return [data]
    columns = {name: _as_dict(values) for name, values in data.items()}
    keys = list(dict.fromkeys(key for column in columns.values() for key in column))
    if not all(str(key).isdecimal() for key in keys):  # Rows under their ids.
        return list(data.values())
    return [{name: column[key] for name, column in columns.items()} for key in keys]


def _as_dict(item: Any) -> dict[Any, Any]:
    return dict(enumerate(item)) if isinstance(item, list) else {**item}


def parquet_records(file: File) -> Iterator[Record]:
    """Yields each row."""
    import pyarrow.parquet

    with file.open() as stream:
        table = pyarrow.parquet.ParquetFile(stream)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        file.check_unpacked(sum(group.total_byte_size + 8 * group.num_rows for group in groups))
        done = size = 0
        for batch in table.iter_batches(256, use_threads=False):
            size += batch.nbytes  # A value that is stored once may be in every row.
            file.check_unpacked(size)
            yield from enumerate(batch.to_pylist(), done + 1)
            done += len(batch)


def workbook_rows(file: File) -> list[Row]:
    """Returns the rows of the first visible sheet with a table. A formula gives its last value."""
    import openpyxl

    found: list[tuple[str, list[Row]]] = []
    size = 0
    with file.open() as stream, warnings.catch_warnings(action="ignore"):  # They are on styles.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # Some programs store wrong ones.
            rows: list[Row] = []
            for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                size += 256 + 8 * len(cells) + sum(len(str(cell)) for cell in filter(None, cells))
                file.check_unpacked(size)
                rows.append((number, list(cells)))
            if any(any(cells) for _, cells in rows):
                found.append((sheet.title, rows))
    if not found:
        return []
    # A sheet of notes has one column.
    title, rows = max(found, key=lambda each: any(len(cells) > 1 for _, cells in each[1]))
    if others := [name for name, _ in found if name != title]:
        logger.warning("%s: read the sheet %r, and not %s.", file.name, title, others)
    return rows


def tmx_records(file: File) -> Iterator[Record]:
    """Yields each translation unit's text by language, with the header's source language first."""
    source = ""
    for unit in _elements(file, "header", "tu"):
        source = source or unit.get("srclang", "").lower()
        etree.strip_elements(unit, "{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut", with_tail=False)
        texts = {}
        for segment in unit.iterfind("{*}tuv/{*}seg"):
            language = segment.xpath("string(../@xml:lang | ../@lang)").lower()
            texts[language] = "".join(segment.itertext())
        if texts:
            yield unit.sourceline, dict(sorted(texts.items(), key=lambda item: item[0] != source))


def xml_segments(file: File) -> Iterator[str]:
    """Yields the sentences of a test set in the XML of IWSLT, or the SGML of WMT."""
    return (" ".join("".join(segment.itertext()).split()) for segment in _elements(file, "seg"))


def _elements(file: File, *tags: str) -> Iterator[Any]:
    is_sgml = file.has_suffix("sgm", "sgml")
    with file.open() as stream:
        for _, element in etree.iterparse(
            stream,
            tag=[f"{{*}}{tag}" for tag in tags],
            html=is_sgml,
            encoding=file.encoding or ("utf-8" if is_sgml else None),
            resolve_entities="internal",  # libxml2 limits how far they expand.
            no_network=True,
        ):
            yield element
            element.clear()
            while element.getprevious() is not None:  # Memory must not grow with the file.
                del element.getparent()[0]
