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
from typing import Any, Literal

from keras_unidrop.data.readers import bitext, delimited, documents, formats
from keras_unidrop.data.readers.delimited import Dialect, Row
from keras_unidrop.data.readers.documents import JsonDocument, Record
from keras_unidrop.data.readers.lines import File, explained
from keras_unidrop.data.readers.names import TEXT_NAME, fold
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Content = Literal["labelled", "pairs", "texts"]

_SAMPLE_LINES = 200
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_FASTTEXT_LABEL_AND_COMMA = re.compile(r"(__label__[^\s,;]+)\s*[,;]")


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows that can be read many times."""

    name: str  # What messages call it.
    rows: Callable[[], Iterable[Row]]  # Yields every row, with its cells as they are stored.
    names: list[str] | None = None  # The columns', if the format keeps them apart from the rows.
    unit: str = "line"  # What a row's place counts.
    separator: str | None = None  # A text file's, in which a row can have too many cells.
    file: File | None = None
    records: Callable[[], Iterable[Record]] | None = None  # The rows, if they are stored by key.
    document: JsonDocument | None = None
    sheet: str | None = None

    def at(self, place: Any) -> str:
        """Names a row, for a message."""
        return f"{self.name}, {self.unit} {place}"


def cell_text(cell: Any) -> str:
    """Returns a cell as one line of text in NFC. A missing value is blank, and a list is JSON."""
    if isinstance(cell, str):
        if not cell.isascii():  # A JSON escape may spell half of a surrogate pair.
            cell = unicodedata.normalize("NFC", cell.encode(errors="replace").decode())
        return cell.replace("\r\n", " ").replace("\r", " ").replace("\n", " ").strip()
    if isinstance(cell, bytes):
        return cell_text(cell.decode(errors="replace"))
    if hasattr(cell, "tolist"):
        return cell_text(cell.tolist())
    if isinstance(cell, bool | list | tuple | set | dict):
        plain = list(cell) if isinstance(cell, set) else cell
        return json.dumps(plain, ensure_ascii=False, default=cell_text)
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


def from_records(name: str, read: Callable[[], Iterable[Record]], unit: str, **more: Any) -> Table:
    """Returns a table with a column for each key of the records."""
    counts = collections.Counter(key for _, record in read() for key in record)
    # With a new key in each record, a column for every key would take quadratic time.
    often = max(counts.values(), default=0) / 100
    keys = [key for index, key in enumerate(counts) if index < 100 or counts[key] >= often]
    if len(keys) < len(counts):
        logger.warning("%s: of its %d keys, the rare ones are not read.", name, len(counts))

    def rows() -> Iterator[Row]:
        return ((place, [*map(record.get, keys)]) for place, record in read())

    return Table(name, rows, [*map(str, keys)], unit, records=read, **more)


def read_table(
    source: Any,
    content: Content,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Opens a table. The arguments after `content` are those of `read_labelled`."""
    if is_frame(source):
        table = from_records("the DataFrame", partial(_frame_records, source), "row")
        features = getattr(source, "features", None) if hasattr(source, "column_names") else None
        table = _with_class_names(table, features.to_dict()) if features else table
    elif content == "labelled" and os.path.isdir(source):
        with explained(os.fspath(source)):
            rows = list(_folder_rows(Path(source), encoding))
        table = Table(os.fspath(source), lambda: rows, ["label", "text"], "file")
    else:
        file = File(source, encoding)
        separator = SEPARATOR_NAMES.get(separator or "", separator)
        table = _stored_table(file, content, sheet) or _text_table(file, content, separator, quote)
    if ((separator or quote) and not table.separator) or (sheet and not table.sheet):
        message = "%s: `separator` and `quote` are for CSV and TSV alone, and `sheet` for xlsx."
        logger.warning(message, table.name)
    return table


def _stored_table(file: File, content: Content, sheet: str | None) -> Table | None:
    """Returns the table of a format that marks its cells itself."""
    name, kind = file.name, formats.format_of(file)
    if kind == "xlsx":
        sheet, rows = documents.workbook_rows(file, sheet)
        return Table(name, lambda: rows, unit="row", file=file, sheet=sheet)
    if kind == "Parquet":
        names, features = documents.parquet_columns(file)
        table = Table(name, partial(documents.parquet_rows, file), names, "row", file=file)
        return _with_class_names(table, features) if content == "labelled" else table
    if kind == "JSON" and documents.is_json_lines(file):
        return from_records(name, partial(documents.json_lines, file), "line", file=file)
    if kind == "JSON":
        document = documents.json_document(file)
        read = partial(enumerate, document.rows, 1)
        if isinstance(document.rows[0], list):  # Its first row may be a header.
            return Table(name, read, unit="item", file=file, document=document)
        return from_records(name, read, "item", file=file, document=document)
    if kind == "text":
        return None
    if kind == "segments":
        raise InputError(f"{name} is one side of a corpus. Give both, as --source and --target.")
    if content == "labelled":
        raise InputError(f"{name} is {kind}, which has no labels. Give it to `train --pairs`.")
    if kind == "TMX":
        return from_records(name, partial(bitext.tmx_records, file), "line", file=file)
    entries = bitext.xliff_entries(file) if kind == "XLIFF" else bitext.gettext_entries(file)
    return from_records(name, bitext.finished(name, entries).__iter__, "line", file=file)


def _with_class_names(table: Table, features: Mapping[str, Any]) -> Table:
    classes = [documents.declared_classes(features.get(name)) for name in table.names or ()]

    def rows() -> Iterator[Row]:
        return ((at, [*map(documents.class_name, cells, classes)]) for at, cells in table.rows())

    return dataclasses.replace(table, rows=rows) if any(classes) else table


def _frame_records(frame: Any) -> Iterable[Record]:
    if isinstance(frame, list):
        return enumerate(frame)
    names = list(getattr(frame, "column_names", getattr(frame, "columns", frame)))
    if len(set(names)) < len(names) or len({len(frame[name]) for name in names}) > 1:
        raise InputError(f"The columns {names} must have different names and the same length.")
    rows = zip(*(frame[name] for name in names), strict=True)
    return enumerate(dict(zip(names, row, strict=True)) for row in rows)


def is_text_file(path: Path) -> bool:
    """Whether a path within a folder of texts is the user's, rather than the system's."""
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return not is_hidden and path.name.lower() not in ("thumbs.db", "desktop.ini")


def _folder_rows(folder: Path, encoding: str | None) -> Iterator[Row]:
    classes = sorted(path for path in folder.glob("[!._]*") if path.is_dir())
    if not classes:
        raise InputError(f"{folder} is a folder, but has no folder for each class. Give a file.")
    for path in (path for each in classes for path in sorted(each.glob("[!.]*"))):
        if path.is_dir():
            raise InputError(f"{path} is a folder. A class's folder holds one file for each text.")
        if is_text_file(path.relative_to(folder)):
            text = " ".join(File(path, encoding).lines())
            yield path.relative_to(folder), [path.parent.name, text]


def _text_table(file: File, content: Content, separator: str | None, quote: str | None) -> Table:
    if separator == "" or (quote not in (None, "none") and len(quote or "") > 1):
        raise InputError("`separator` must not be empty, and `quote` is one character or 'none'.")
    lines = itertools.islice(filter(str.strip, file.lines()), _SAMPLE_LINES)
    sample = [line.replace("\r", " ") for line in lines]
    if not sample:
        raise InputError(f"{file.name} is empty.")
    has_prefixes = 2 * sum(bool(_FASTTEXT_LABEL.search(line)) for line in sample) > len(sample)
    has_header = "__label__" not in sample[0] and re.search("[,;\t]", sample[0])
    if separator in (None, " ") and has_prefixes and not has_header:
        return _fasttext(file, sample)
    separator = separator or _separator(file, sample, content)
    if separator == " " and content == "labelled":
        return _label_lines(file)
    if separator is None:
        return Table(file.name, lambda: enumerate(([x] for x in file.lines()), 1), file=file)
    # `classify` writes the cells back, so there a space is skipped only if the first line has it.
    has_spaces = content != "texts" or separator + " " in sample[0]
    dialect = Dialect(separator, skips_spaces=has_spaces and separator in (",", ";", "|"))
    if quote is None or len(separator) > 1:
        quote = delimited.find_quote(file, sample, dialect)
    dialect = dialect._replace(quote="" if quote == "none" else quote)
    rows = partial(delimited.read_rows, file, dialect)
    return Table(file.name, rows, separator=separator, file=file)


def _separator(file: File, sample: list[str], content: Content) -> str | None:
    """Returns the mark between the cells, " " for `label text` lines, or `None` for plain lines."""
    declared = {"csv": ",", "tsv": "\t"}.get(file.suffix)
    if hint := re.fullmatch(r'"?sep=(.)"?', sample[0]):  # Excel's.
        return hint[1]
    if declared == "\t" and any("\t" in line for line in sample):
        return declared
    if content == "texts" and TEXT_NAME.fullmatch(fold(sample[0].strip('"'))):
        return declared  # The header has one column.
    if content != "texts" and not any("\t" in line for line in sample):
        if all(" ||| " in f" {line} " for line in sample):
            return "|||"
        if all(re.search(r"\.@\w+$|\s@(pos|neg|neu)\w*$", line) for line in sample[:3]):
            return "@"  # As in the Financial PhraseBank.
    found = delimited.find_separator(file, sample, content)
    if not found and content == "labelled" and _starts_with_labels(file, not declared):
        return " "
    return found or declared


def _starts_with_labels(file: File, may_be_words: bool) -> bool:
    firsts = collections.Counter(line.split(None, 1)[0] for line in file.lines() if line.strip())
    # Sentences repeat their first words too, but many of those come only once.
    once = sum(count == 1 for count in firsts.values())
    repeat = 2 * len(firsts) <= firsts.total() and 4 * once <= len(firsts) and "The" not in firsts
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
