"""The cells of CSV and TSV files."""

import collections
import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keras_unidrop.data.readers.lines import MAX_LINE_BYTES, File
from keras_unidrop.data.readers.names import is_usual
from keras_unidrop.errors import InputError

Row = tuple[Any, list[Any]]  # Where the row is, mostly its first line's number, and its cells.

HEAD_ROWS = 10  # A header is looked for among this many rows.
# The usual separators, each where it cannot be the punctuation of a sentence or of a number.
_SEPARATORS = {"\t": "\t", ",": r"(?<!\d),(?! )|,(?![\d ])", ";": ";(?! )", "|": r"\|"}
_WRAPPED = re.compile(r'"(?:[^"]++|"")*+"')


class Dialect(NamedTuple):
    """How a file writes its cells. An empty `quote` means that quotes are text."""

    separator: str
    quote: str = '"'
    skips_spaces: bool = False


def find_separator(file: File, sample: list[str], content: str) -> str | None:
    """Returns the usual separator that splits a file's first lines alike, if there is one."""
    is_table, ranks = file.suffix == "csv" or content == "pairs", {}
    for mark, pattern in _SEPARATORS.items():
        head = _reader(sample[:HEAD_ROWS], Dialect(mark, skips_spaces=True), strict=False)
        has_header = any(len(cells) > 1 and any(map(is_usual, cells)) for cells in head)
        is_prose = 2 * sum(bool(re.search(pattern, line)) for line in sample) <= len(sample)
        share = max(_share(sample, Dialect(mark, quote, mark != "\t")) for quote in "\"'")
        # What may be the punctuation of plain lines must split nearly all of them alike.
        is_likely = has_header if is_prose else is_table or has_header or mark == "\t"
        is_possible = is_table or not is_prose or content == "labelled"
        if share >= (0.5 if is_likely and is_possible else 0.9) and (is_likely or is_possible):
            ranks[mark] = has_header, not is_prose, share, mark == "\t"
    best = [mark for mark, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(f"{file.name}: its cells may be split at any of {best}. Pass --separator.")
    return best[0] if best else None


def _share(sample: list[str], dialect: Dialect) -> float:
    widths = [len(cells) for cells in _reader(sample, dialect, strict=False)]
    counts = collections.Counter(width for width in widths if width > 1)
    return max(counts.values(), default=0) / len(widths)


def find_quote(file: File, sample: list[str], dialect: Dialect) -> str:
    """Returns CSV's own quote, unless the file shows that it has single quotes or none."""
    if dialect.separator not in (",", ";", "|"):
        return "" if _quotes_are_text(file, dialect) else '"'
    single = dialect._replace(quote="'")
    mark = re.escape(dialect.separator)
    singles, doubles = (sum(bool(re.search(f"(^|{mark}){q}", x)) for x in sample) for q in "'\"")
    are_usual = 2 * singles > len(sample) and not doubles
    are_needed = singles > doubles and _share(sample, single) > _share(sample, dialect)
    return "'" if (are_usual or are_needed) and _is_regular(file, single) else '"'


def read_rows(file: File, dialect: Dialect) -> Iterator[Row]:
    """Yields every row, blank ones too."""
    if not dialect.quote:
        for number, line in enumerate(file.lines(), 1):
            cells = line.split(dialect.separator)
            yield number, [*map(_without_doubled_quotes, cells)] if '""' in line else cells
        return
    reader, number = _reader(file.lines(for_csv=True), dialect, strict=True), 1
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
    marks: Any = {"delimiter": dialect.separator, "quotechar": dialect.quote}
    return csv.reader(lines, **marks, skipinitialspace=dialect.skips_spaces, strict=strict)


def _without_doubled_quotes(cell: str) -> str:
    """Plain text never has a cell that is wrapped in quotes and has doubled ones inside."""
    is_quoted = '""' in cell[1:-1] and _WRAPPED.fullmatch(cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _quotes_are_text(file: File, dialect: Dialect) -> bool:
    """Tells a corpus, whose sentences may start with a quote, from a spreadsheet's TSV.

    No sample can show it, as a corpus has its first stray quote anywhere. The whole file decides.
    """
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
