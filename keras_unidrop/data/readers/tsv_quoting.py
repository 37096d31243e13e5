"""The cells of a tab-separated file, whether a spreadsheet quoted them or nothing did.

Corpora write a quote as plain text, often without its partner. Spreadsheets wrap some cells in
quotes and double the quotes inside. One cell cannot always show which is meant, so the whole file
decides.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from keras_unidrop.data.readers.lines import MAX_LINE_BYTES

Row = tuple[int, list[str]]  # The number of the row's first line, and its cells.

_QUOTED = r'"(?:[^"]++|"")*+"'
_CELL = rf'(?:{_QUOTED}|[^\t"]*+)'
_QUOTED_CELL = re.compile(_QUOTED)
_RECORD = re.compile(rf"{_CELL}(?:\t{_CELL})*+")
_CELLS = re.compile(rf"({_CELL})\t")


class _StrayQuoteError(ValueError):
    """The file has a quote where no spreadsheet would write one."""


def split_rows(lines: Iterable[str], quoted: bool) -> Iterator[Row]:
    """Splits lines into rows of clean cells, and leaves out empty rows.

    Args:
        lines: The file's lines.
        quoted: What `is_quoted` says of the file. If false, a cell loses its quotes only if it
            is wrapped in them and has doubled ones inside, which plain text never does.

    Yields:
        Each row's line number and cells. A line break inside a cell becomes a space.
    """
    for number, raw in _quoted_rows(lines) if quoted else _plain_rows(lines):
        cells = [(_unquote(cell, quoted) if '"' in cell else cell).strip() for cell in raw]
        if any(cells):
            yield number, cells


def is_quoted(read: Callable[[], Iterable[str]]) -> bool:
    """Tells whether a file's quotes are a spreadsheet's rather than part of the text.

    Args:
        read: Returns the file's lines, anew for each call.
    """
    if not any('"' in line for line in read()):
        return False
    try:
        kinds = {_kind(cell) for _, cells in _quoted_rows(read()) for cell in cells}
    except _StrayQuoteError:
        return False
    if "quoted break" in kinds:
        # Two stray quotes can also enclose a tab or line break. Rows of equal width settle it.
        return _is_rectangular(_quoted_rows(read())) and not _is_rectangular(_plain_rows(read()))
    quotes_all_text = not kinds & {"bare", "bare comma"}
    quotes_only_commas = not kinds & {"quoted", "bare comma"}  # As Excel does.
    return "quoted quote" in kinds or quotes_all_text or quotes_only_commas


def _kind(cell: str) -> str:
    if not cell.startswith('"'):
        if not any(map(str.isalpha, cell)):
            return "no text"
        return "bare comma" if "," in cell else "bare"
    if "\t" in cell or "\n" in cell:
        return "quoted break"
    if '"' in cell[1:-1]:
        return "quoted quote"
    return "quoted comma" if "," in cell else "quoted"


def _is_rectangular(rows: Iterable[Row]) -> bool:
    widths: set[int] = set()
    for _, cells in rows:
        is_title = not widths and len(cells) == 1 and cells[0].count('"') % 2 == 0
        if not is_title and "".join(cells).strip():
            widths.add(len(cells))
    return len(widths) == 1


def _plain_rows(lines: Iterable[str]) -> Iterator[Row]:
    return ((number, line.split("\t")) for number, line in enumerate(lines, 1))


def _quoted_rows(lines: Iterable[str]) -> Iterator[Row]:
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if '"' not in line:
            yield number, line.split("\t")
            continue
        record = _close_quote(line, numbered) if line.count('"') % 2 else line
        if not _RECORD.fullmatch(record):
            raise _StrayQuoteError(f"Stray quote on line {number}.")
        yield number, _CELLS.findall(record + "\t")


def _close_quote(first: str, numbered: Iterator[tuple[int, str]]) -> str:
    """Joins lines to `first` until its open quote closes, or the file or the limit ends."""
    parts, size = [first], len(first)
    for _, line in numbered:
        parts.append(line)
        size += len(line) + 1
        if line.count('"') % 2 or size > MAX_LINE_BYTES:
            break
    return "\n".join(parts)


def _unquote(cell: str, quoted: bool) -> str:
    if _QUOTED_CELL.fullmatch(cell) and (quoted or '""' in cell[1:-1]):
        return cell[1:-1].replace('""', '"').replace("\n", " ")
    return cell
