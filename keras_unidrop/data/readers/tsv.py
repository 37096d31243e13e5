"""Sentence pairs from a tab-separated file, without TensorFlow."""

import itertools
import logging
import os
import unicodedata
from collections.abc import Iterator, Sequence

from keras_unidrop.data.readers.lines import count_lines, read_lines
from keras_unidrop.data.readers.tsv_header import column_meanings, is_header
from keras_unidrop.data.readers.tsv_quoting import Row, is_quoted, split_rows
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_HEAD_ROWS = 10  # The header is looked for among this many rows.
_OTHER_SEPARATORS = {";": "semicolons", "|": "vertical bars", ",": "commas"}


class TsvPairs:
    """The (source, target) pairs of a tab-separated file: checked once, then read on demand.

    The arguments and errors are those of `keras_unidrop.data.read_tsv`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        columns: Sequence[int | str] = (0, 1),
        header: bool | None = None,
        encoding: str | None = None,
    ) -> None:
        _check_columns(columns, header)
        count_lines(path, encoding)  # Refuses what is not text before the slower passes.
        self._name = os.fspath(path)
        self._path = os.path.abspath(path)
        self._encoding = encoding
        self._quoted = is_quoted(self._lines)
        head = list(itertools.islice(self._rows(), _HEAD_ROWS))
        _check_separator(head, self._name)
        self._header_line, self._header = _find_header(head, columns, header, self._name) or (0, [])
        self._source, self._target = (_index(c, self._header, self._name) for c in columns)
        if self._source == self._target:
            raise InputError(f"columns must be two different columns. Received: {columns!r}")
        self._count = sum(1 for _ in self)
        if not self._count:
            raise InputError(f"{self._name} has no rows of data. Add one pair a line.")
        if not any(source and target for source, target in self):
            raise InputError(
                f"{self._name} has no row with text in both of the columns {columns!r}. "
                "Choose other columns (they count from 0)."
            )
        if self._header:
            self._log_header(default_columns=tuple(columns) == (0, 1))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, str]]:
        needed = max(self._source, self._target) + 1
        for number, cells in self._rows():
            # Files joined with `cat` repeat their header.
            if number <= self._header_line or cells == self._header:
                continue
            if len(cells) < needed:
                raise InputError(
                    f"{self._name}, line {number}: expected at least {needed} tab-separated "
                    f"columns, found {len(cells)}: {_excerpt(cells)}. Mend or remove the line, or "
                    "choose other columns (they count from 0)."
                )
            yield cells[self._source], cells[self._target]

    def _lines(self) -> Iterator[str]:
        return read_lines(self._path, self._encoding)

    def _rows(self) -> Iterator[Row]:
        return split_rows(self._lines(), self._quoted)

    def _log_header(self, default_columns: bool) -> None:
        place = f"{self._name}, line {self._header_line}"
        logger.info("%s: skipped the header %s.", place, _excerpt(self._header))
        if default_columns and is_header(self._header):
            first, second = column_meanings(self._header)[:2]
            if first in (None, "target") or second in (None, "source"):
                logger.warning(
                    "%s: reading %r as the source and %r as the target. If that is wrong, "
                    "name the two columns.",
                    place,
                    *self._header[:2],
                )


def _check_columns(columns: Sequence[int | str], header: bool | None) -> None:
    if not (
        isinstance(columns, tuple | list)
        and len(columns) == 2
        and all(isinstance(c, str) or (isinstance(c, int) and c >= 0) for c in columns)
    ):
        raise InputError(
            f"columns must be two header names or two indices from 0. Received: {columns!r}"
        )
    if header is False and any(isinstance(column, str) for column in columns):
        raise InputError(f"With header=False, columns must be indices. Received: {columns!r}")


def _check_separator(head: list[Row], name: str) -> None:
    if not head or any(len(cells) > 1 for _, cells in head):
        return
    counts = {mark: sum(mark in cells[0] for _, cells in head) for mark in _OTHER_SEPARATORS}
    mark = max(counts, key=counts.__getitem__)
    if 2 * counts[mark] >= len(head):
        raise InputError(
            f"{name}, line {head[0][0]}: the columns seem to be separated by "
            f"{_OTHER_SEPARATORS[mark]}, not tabs. Save the file as tab-separated text."
        )


def _find_header(
    head: list[Row], columns: Sequence[int | str], header: bool | None, name: str
) -> Row | None:
    """Returns the header row. Whatever stands above it is a title."""
    first = next((row for row in head if sum(map(bool, row[1])) >= 2), None)
    names = {_fold(column) for column in columns if isinstance(column, str)}
    if names:
        # Where no row has the names, `_index` reports what the likeliest header has instead.
        return next((row for row in head if names <= set(map(_fold, row[1]))), first)
    if header is None:
        return first if first and is_header(first[1]) else None
    if header and first is None:
        raise InputError(f"{name} has no header with two tab-separated columns near its top.")
    return first if header else None


def _index(column: int | str, header: list[str], name: str) -> int:
    if isinstance(column, int):
        return column
    matches = [index for index, cell in enumerate(header) if _fold(cell) == _fold(column)]
    if len(matches) != 1:
        raise InputError(
            f"{name} has {len(matches) or 'no'} columns named {column!r}; its first row is "
            f"{_excerpt(header)}. Give a name that stands there once, or an index from 0."
        )
    return matches[0]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _excerpt(cells: list[str]) -> str:
    text = ", ".join(map(repr, cells))
    return text if len(text) <= 120 else text[:120] + "..."
