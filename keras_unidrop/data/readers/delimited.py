"""The cells of CSV and TSV files."""

import collections
import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import clevercsv

from keras_unidrop.data.readers.lines import MAX_LINE_BYTES, File
from keras_unidrop.errors import InputError

Row = tuple[Any, list[Any]]  # Where the row is, mostly its first line's number, and its cells.

_CSV_SEPARATORS = (",", ";", "|")
SEPARATING_COMMA = re.compile(r"(?<!\d),(?! )|,(?![\d ])")
_WRAPPED = re.compile(r'"(?:[^"]++|"")*+"')


class Dialect(NamedTuple):
    """How a file writes its cells. An empty `quote` means that quotes are text."""

    separator: str
    quote: str
    skips_spaces: bool = True


def sniff(sample: list[str], separator: str | None) -> Dialect:
    """Returns the likeliest dialect of a file's first lines."""
    if separator is None and 2 * sum("\t" in line for line in sample) > len(sample):
        separator = "\t"  # Unlike commas, tabs are not in prose.
    if separator and separator not in _CSV_SEPARATORS:
        return Dialect(separator, '"', skips_spaces=False)
    candidates = [separator] if separator else _candidates(sample)
    found = clevercsv.Detector().detect("\n".join(sample) + "\n", delimiters=candidates)
    separator = (found and found.delimiter) or candidates[0]
    # A sample without quotes says nothing of later rows, and CSV's usual quote may come in those.
    return Dialect(separator, "'" if found and found.quotechar == "'" else '"', separator != "\t")


def _candidates(sample: list[str]) -> list[str]:
    """Leaves out the comma where it is only that of prose or of decimals, and another mark fits."""
    commas = sum(bool(SEPARATING_COMMA.search(line)) for line in sample)
    lines_with = {mark: sum(mark in line for line in sample) for mark in ";|"}
    others = [mark for mark, count in lines_with.items() if count >= 0.8 * len(sample) > commas]
    return others or [*_CSV_SEPARATORS, "\t"]


def regularity(sample: list[str], dialect: Dialect) -> float:
    """Returns the share of rows that have the commonest number of columns above one."""
    widths = [len(cells) for cells in _reader(sample, dialect, strict=False)]
    counts = collections.Counter(width for width in widths if width > 1)
    return max(counts.values(), default=0) / len(widths)


def read_rows(file: File, dialect: Dialect) -> Iterator[Row]:
    """Yields every row, blank ones too."""
    if not dialect.quote:
        for number, line in enumerate(file.lines(), 1):
            cells = line.split(dialect.separator)
            yield number, [*map(_without_doubled_quotes, cells)] if '""' in line else cells
        return
    reader, number = _reader(file.lines(), dialect, strict=True), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file.name}, line {number}: this is not valid CSV ({error}). A cell that starts with "
            f"{dialect.quote} must end with it, and inside the cell it is doubled. Name another "
            "quote, or none, with --quote (quote= in Python)."
        ) from None


def _reader(lines: Iterable[str], dialect: Dialect, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return csv.reader(
        (line.replace("\r", " ") + "\n" for line in lines),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        skipinitialspace=dialect.skips_spaces,
        strict=strict,
    )


def _without_doubled_quotes(cell: str) -> str:
    """Plain text never has a cell that is wrapped in quotes and has doubled ones inside."""
    is_quoted = '""' in cell[1:-1] and _WRAPPED.fullmatch(cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def quotes_are_text(file: File, dialect: Dialect) -> bool:
    """Tells a corpus, whose sentences may start with a quote, from a spreadsheet's TSV.

    No sample can show it, as a corpus has its first stray quote anywhere. The whole file decides.
    """
    if dialect.separator in _CSV_SEPARATORS:
        return False
    if len(dialect.separator) > 1 or not any('"' in line for line in file.lines()):
        return True
    kinds = set()  # Whether a cell with text is quoted, and whether it has a comma.
    has_doubled_quotes = False
    rows = (line.split(dialect.separator) for line in file.lines())
    for cell in (cell for row in rows if len(row) > 1 for cell in row):  # A title has one cell.
        if '"' in cell and not _WRAPPED.fullmatch(cell):
            # A stray quote, or one around a tab or a line break. Rows of equal width settle it.
            return _is_regular(file, dialect._replace(quote="")) or not _is_regular(file, dialect)
        if '"' in cell or any(map(str.isalpha, cell)):
            kinds.add(('"' in cell, "," in cell))
            has_doubled_quotes |= '"' in cell[1:-1]
    # Spreadsheets quote all text, or the cells with a comma, or only those with a quote.
    is_consistent = all(quoted for quoted, _ in kinds) or all(a == b for a, b in kinds)
    return not (is_consistent or has_doubled_quotes)


def _is_regular(file: File, dialect: Dialect) -> bool:
    widths: set[int] = set()
    try:
        for _, cells in read_rows(file, dialect):
            is_title = not widths and len(cells) == 1 and cells[0].count('"') % 2 == 0
            if not is_title and "".join(cells).strip():
                widths.add(len(cells))
    except InputError:
        return False
    return len(widths) == 1
