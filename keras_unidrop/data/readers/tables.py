"""A file of any format, a folder or a DataFrame, as one kind of table."""

import collections
import dataclasses
import itertools
import json
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from keras_unidrop.data.readers import delimited, documents
from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.lines import File, explained
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 16
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_FASTTEXT_LABEL_AND_COMMA = re.compile(r"(__label__[^\s,;]+)\s*[,;]")


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows that can be read many times.

    Attributes:
        name: What messages call it.
        rows: Yields every row, with its cells as they are stored.
        names: The columns' names, if the format keeps them apart from the rows.
        unit: What a row's place counts.
        separator: That of a text file, in which a row can have the wrong number of cells.
        file: Where the rows come from, if that is one file.
    """

    name: str
    rows: Callable[[], Iterable[Row]]
    names: list[str] | None = None
    unit: str = "line"
    separator: str | None = None
    file: File | None = None

    def at(self, place: Any) -> str:
        """Names a row, for a message."""
        return f"{self.name}, {self.unit} {place}"


def cell_text(cell: Any) -> str:
    """Returns a cell as one line of text in NFC. A missing value is blank, and a list is JSON."""
    if isinstance(cell, str):
        if not cell.isascii():  # A JSON escape may spell half of a surrogate pair.
            cell = unicodedata.normalize("NFC", cell.encode(errors="replace").decode())
        return cell.replace("\n", " ").strip()
    if isinstance(cell, bytes):
        return cell_text(cell.decode(errors="replace"))
    if hasattr(cell, "tolist"):
        return cell_text(cell.tolist())
    if isinstance(cell, bool | list | tuple | set | dict):
        plain = list(cell) if isinstance(cell, set) else cell
        return json.dumps(plain, ensure_ascii=False, default=lambda item: cell_text(item))
    return "" if str(cell) in ("None", "nan", "<NA>", "NaT") else str(cell)


def is_frame(value: object) -> bool:
    """Whether this is a DataFrame, a dict of columns or a list of dicts."""
    is_records = isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)
    return is_records or isinstance(value, Mapping) or hasattr(value, "columns")


def as_sources(path: Any) -> list[Any]:
    """Returns a path or a DataFrame, or a list of them, as a list."""
    is_list = isinstance(path, list | tuple) and not is_frame(path)
    sources = list(path) if is_list else [path]
    if not sources or not all(isinstance(s, str | os.PathLike) or is_frame(s) for s in sources):
        raise InputError(f"Give a path, a list of paths or a DataFrame. Received: {path!r:.80}")
    return sources


def from_records(
    name: str, read: Callable[[], Iterable[documents.Record]], unit: str, file: File | None = None
) -> Table:
    """Returns a table with a column for each key of any record."""
    keys = list(dict.fromkeys(key for _, record in read() for key in record))

    def rows() -> Iterator[Row]:
        return ((place, [record.get(key) for key in keys]) for place, record in read())

    return Table(name, rows, [str(key) for key in keys], unit, file=file)


def read_table(
    source: Any,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    *,
    has_labels: bool = False,
) -> Table:
    """Opens a table. With `has_labels`, a line's first word may be taken for its label."""
    table = _stored_table(source, encoding, has_labels)
    if isinstance(table, File):
        return _text_table(
            table, _SEPARATOR_NAMES.get(separator or "", separator), quote, has_labels
        )
    if separator or quote:
        logger.warning(
            "%s: `separator` and `quote` are for CSV and TSV, and do nothing here.", table.name
        )
    return table


def _stored_table(source: Any, encoding: str | None, has_labels: bool) -> Table | File:
    """Returns the table of a format that marks its cells itself, or else the file of text."""
    if is_frame(source):
        return from_records("the DataFrame", partial(_frame_records, source), "row")
    if has_labels and os.path.isdir(source):
        with explained(os.fspath(source)):
            rows = list(_folder_rows(Path(source), encoding))
        return Table(os.fspath(source), lambda: rows, ["label", "text"], "file")
    file = File(source, encoding)
    if not file.start and not any(map(str.strip, file.lines())):
        raise InputError(f"{file.name} is empty.")
    if file.is_workbook:
        rows = documents.workbook_rows(file)
        return Table(file.name, lambda: rows, unit="row", file=file)
    if file.start.startswith("PAR1") or file.has_suffix("parquet"):
        return from_records(file.name, partial(documents.parquet_records, file), "row", file)
    if documents.XML_START.match(file.start):
        if "<tmx" not in file.start:
            raise InputError(
                f"{file.name} is XML, but not TMX. Give IWSLT's as --source and --target."
            )
        return from_records(file.name, partial(documents.tmx_records, file), "line", file)
    if file.has_suffix("json", "jsonl") or re.match(r'(\[\s*)?\{\s*"|\[\s*\[\s*"', file.start):
        if file.start[:1] == "{" and (
            file.has_suffix("jsonl") or _has_object_on_first_line(file.lines)
        ):
            return from_records(file.name, partial(documents.json_lines, file), "line", file)
        records = documents.json_document(file)
        return from_records(file.name, lambda: records, "item", file)
    return file


def _has_object_on_first_line(read: Callable[[int], Iterator[str]]) -> bool:
    lines = list(itertools.islice(filter(str.strip, read(documents.MAX_JSON_LINE_BYTES)), 2))
    return len(lines) == 2 and lines[0].rstrip().endswith("}")


def _frame_records(frame: Any) -> Iterable[documents.Record]:
    if isinstance(frame, list):
        return enumerate(frame)
    names = list(getattr(frame, "column_names", getattr(frame, "columns", frame)))
    if len(set(names)) < len(names) or len({len(frame[name]) for name in names}) > 1:
        raise InputError(f"The columns {names} must have different names and the same length.")
    rows = zip(*(frame[name] for name in names), strict=True)
    return enumerate(dict(zip(names, row, strict=True)) for row in rows)


def _folder_rows(folder: Path, encoding: str | None) -> Iterator[Row]:
    classes = sorted(path for path in folder.glob("[!._]*") if path.is_dir())
    if not classes:
        raise InputError(f"{folder} is a folder, but has no folder for each class. Give a file.")
    for path in (path for each in classes for path in sorted(each.glob("[!.]*"))):
        if path.is_dir():
            raise InputError(f"{path} is a folder. A class's folder holds one file for each text.")
        if path.name.lower() not in ("thumbs.db", "desktop.ini"):
            text = " ".join(File(path, encoding).lines())
            yield path.relative_to(folder), [path.parent.name, text]


def _text_table(file: File, separator: str | None, quote: str | None, has_labels: bool) -> Table:
    if separator == "" or (quote not in (None, "none") and len(quote or "") > 1):
        raise InputError(
            "`separator` must not be empty, and `quote` is one character or 'none'. "
            f"Received: separator={separator!r}, quote={quote!r}"
        )
    sample, size = [], 0
    for line in filter(str.strip, file.lines()):
        sample.append(line)
        size += len(line)
        if len(sample) == _SAMPLE_LINES or size > _SAMPLE_CHARACTERS:
            break
    if not sample:
        raise InputError(f"{file.name} is empty.")
    has_prefixes = 2 * sum(bool(_FASTTEXT_LABEL.search(line)) for line in sample) > len(sample)
    has_header = "__label__" not in sample[0] and re.search("[,;\t]", sample[0])
    if separator in (None, " ") and has_prefixes and not has_header:
        return _fasttext(file, sample)
    if separator == " " and has_labels:
        return _label_lines(file)
    if separator is None and not any("\t" in line for line in sample):
        if all(" ||| " in f" {line} " for line in sample):
            separator = "|||"
        elif all(re.search(r"\.@\w+$|\s@(pos|neg|neu)\w*$", line) for line in sample[:3]):
            separator = "@"  # As in the Financial PhraseBank.
    dialect = delimited.sniff(sample, separator)
    says_table = file.has_suffix("csv", "tsv")
    if separator is None and dialect.separator != "\t":
        regularity = delimited.regularity(sample, dialect)
        may_be_label_lines = has_labels and regularity < (0.5 if says_table else 0.9)
        if may_be_label_lines and _starts_with_labels(file, may_be_words=not says_table):
            return _label_lines(file)
        has_only_prose_commas = dialect.separator == "," and not any(
            map(delimited.SEPARATING_COMMA.search, sample)
        )
        if regularity < 0.5 or (has_only_prose_commas and not has_labels and not says_table):
            # One column.
            dialect = delimited.Dialect("," if file.has_suffix("csv") else "\t", '"')
    if quote is not None and len(dialect.separator) == 1:
        dialect = dialect._replace(quote="" if quote == "none" else quote)
    elif delimited.quotes_are_text(file, dialect):
        dialect = dialect._replace(quote="")
    if not has_labels and dialect.separator + " " not in sample[0]:
        dialect = dialect._replace(skips_spaces=False)  # `classify` writes cells back as they are.
    rows = partial(delimited.read_rows, file, dialect)
    return Table(file.name, rows, separator=dialect.separator, file=file)


def _starts_with_labels(file: File, may_be_words: bool) -> bool:
    firsts = collections.Counter(line.split(None, 1)[0] for line in file.lines() if line.strip())
    # Sentences repeat their first words too, but many of those come only once.
    once = sum(count == 1 for count in firsts.values())
    repeat = 2 * len(firsts) <= firsts.total() and 4 * once <= len(firsts)
    return all(map(str.isdecimal, firsts)) or (may_be_words and repeat)


def _label_lines(file: File) -> Table:
    lines = enumerate(file.lines(), 1)
    rows = [(number, [*line.split(None, 1), ""][:2]) for number, line in lines if line.strip()]
    if all(cells[0].count(":") == 1 for _, cells in rows):  # TREC's COARSE:fine
        rows = [(number, [*cells, *cells[0].split(":")]) for number, cells in rows]
    names = ["label", "text", "coarse", "fine"][: len(rows[0][1])]
    return Table(file.name, lambda: rows, names, separator=" ", file=file)


def _fasttext(file: File, sample: list[str]) -> Table:
    has_commas = all(map(_FASTTEXT_LABEL_AND_COMMA.search, sample))

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            line = _FASTTEXT_LABEL_AND_COMMA.sub(r"\1 ", line) if has_commas else line
            labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line)
            yield number, [labels[0] if len(labels) == 1 else labels or "", text]

    return Table(file.name, rows, ["label", "text"], file=file)
