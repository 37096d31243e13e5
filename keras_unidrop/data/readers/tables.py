"""The rows of a table in any of the formats that labelled text comes in, without TensorFlow."""

import collections
import csv
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from keras_unidrop.data.readers.lines import count_lines, read_lines
from keras_unidrop.data.readers.tsv_quoting import Row, is_quoted, split_rows
from keras_unidrop.errors import InputError

_SAMPLE_LINES = 200
_LABEL_PREFIX = "__label__"  # fastText's


class Table(NamedTuple):
    """A file's rows that are not empty, and its columns' names if its format gives them."""

    rows: list[Row]
    names: list[str] | None = None


def read_table(path: str | os.PathLike[str], encoding: str | None = None) -> Table:
    """Reads JSON Lines, TSV, CSV with commas, semicolons or bars, or `label text` lines."""
    name = os.fspath(path)
    count_lines(path, encoding)
    lines = list(read_lines(path, encoding))
    sample = list(itertools.islice(filter(str.strip, lines), _SAMPLE_LINES))
    if not sample:
        raise InputError(f"{name} has no rows.")
    suffixes = os.path.basename(name).lower().split(".")[1:]
    if sample[0].lstrip().startswith('{"') or {"json", "jsonl"} & set(suffixes):
        return _json_lines(lines, name)
    if 2 * sum("\t" in line for line in sample) > len(sample) or _regularity(sample, "\t") > 0.9:
        return Table(list(split_rows(lines, is_quoted(lambda: lines))))
    separator = max(",;|", key=lambda mark: _regularity(sample, mark))
    regularity = _regularity(sample, separator)
    says_table = bool({"csv", "tsv"} & set(suffixes))
    if regularity < (0.5 if says_table else 0.9) and _start_with_labels(lines, says_table):
        return _label_lines(lines, name)
    if regularity < 0.5:
        raise InputError(
            f"{name} is none of CSV, TSV, JSON Lines and `label text` lines: its rows share no "
            "separator, and their first words do not repeat as labels would."
        )
    return Table(list(_csv_rows(lines, separator, name)))


def _csv_reader(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    whole = (line.replace("\r", " ") + "\n" for line in lines)
    return csv.reader(whole, delimiter=separator, skipinitialspace=True, strict=strict)


def _regularity(sample: list[str], separator: str) -> float:
    """Returns the share of rows that have the commonest number of columns above one."""
    try:
        widths = [len(cells) for cells in _csv_reader(sample, separator, strict=False)]
    except csv.Error:
        return 0.0
    counts = collections.Counter(width for width in widths if width > 1)
    return max(counts.values(), default=0) / len(widths)


def _csv_rows(lines: list[str], separator: str, name: str) -> Iterator[Row]:
    reader = _csv_reader(lines, separator, strict=True)
    number = 1
    try:
        for cells in reader:
            cells = [cell.replace("\n", " ").strip() for cell in cells]
            if any(cells):
                yield number, cells
            number = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: this is not valid CSV ({error}). A cell that starts with a "
            'quote must end with one, and a quote inside it is written "".'
        ) from None


def _json_lines(lines: list[str], name: str) -> Table:
    records = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_float=str, parse_int=str)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{name}, line {number}: JSON Lines has one object on each line.")
        records.append((number, record))
    names = list(dict.fromkeys(key for _, record in records for key in record))
    rows = [(number, [_cell(record.get(key)) for key in names]) for number, record in records]
    return Table(rows, names)


def _cell(value: object) -> str:
    if isinstance(value, str):  # An escape may spell half of a surrogate pair.
        return value.encode(errors="replace").decode().replace("\n", " ").strip()
    return "" if value is None else json.dumps(value)


def _start_with_labels(lines: list[str], says_table: bool) -> bool:
    firsts = [line.split(maxsplit=1)[0] for line in lines if line.strip()]
    if all(first.startswith(_LABEL_PREFIX) or first.isdecimal() for first in firsts):
        return True
    # Sentences repeat their first words too, but many of those come only once.
    counts = list(collections.Counter(firsts).values())
    return not says_table and 2 * len(counts) <= len(firsts) and 4 * counts.count(1) <= len(counts)


def _label_lines(lines: list[str], name: str) -> Table:
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            label, *text = line.strip().split(maxsplit=1)
            if text and text[0].startswith(_LABEL_PREFIX):
                raise InputError(f"{name}, line {number}: an example has one label, not several.")
            rows.append((number, [label.removeprefix(_LABEL_PREFIX), *(text or [""])]))
    if all(cells[0].count(":") == 1 for _, cells in rows):  # TREC's COARSE:fine
        rows = [(number, [*cells, *cells[0].split(":")]) for number, cells in rows]
        return Table(rows, ["label", "text", "coarse", "fine"])
    return Table(rows, ["label", "text"])
