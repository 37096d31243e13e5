"""A table's header, what its columns hold, and its rows of data."""

import decimal
import itertools
import logging
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from keras_unidrop.data.readers.delimited import HEAD_ROWS, Row
from keras_unidrop.data.readers.lines import MAX_LINE_BYTES
from keras_unidrop.data.readers.names import Column, fold
from keras_unidrop.data.readers.tables import Table, cell_text
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 2000


def sample_rows(table: Table) -> list[Row]:
    """Returns the first rows that are not blank, as text."""
    rows = ((place, [*map(cell_text, cells)]) for place, cells in table.rows())
    return list(itertools.islice((row for row in rows if any(row[1])), _SAMPLE_ROWS))


def below_title(sample: list[Row]) -> int:
    """Returns the index of the first row that is no title. A title has one cell."""
    return next((i for i, (_, row) in enumerate(sample[:HEAD_ROWS]) if sum(map(bool, row)) > 1), 0)


def _columns_with(rows: list[list], kind: Any) -> set[int]:
    return {index for cells in rows for index, cell in enumerate(cells) if isinstance(cell, kind)}


class Columns:
    """The columns of a table, which starts with the first row of `sample`."""

    def __init__(self, table: Table, sample: list[Row], has_header: bool) -> None:
        self.table = table
        self.header_place = sample[0][0] if has_header else None
        self._header = sample[0][1] if has_header else None
        self.titles: list[str] = table.names or self._header or []
        # Files joined with `cat` repeat their header.
        body = [row for row in sample if row[1] != self._header]
        if not body:
            raise InputError(f"{table.name} has no rows of data.")
        self.first_place = body[0][0]
        self.width = len(self.titles) or min(statistics.multimode(len(row) for _, row in body))
        # The first cells of each column.
        self.values = [[row[i] for _, row in body if i < len(row)] for i in range(self.width)]
        stored = [cells for _, cells in itertools.islice(table.rows(), _SAMPLE_ROWS)]
        self.nested = _columns_with(stored, dict | list)
        self.typed_decimals = _columns_with(stored, float | decimal.Decimal)
        self.ignores_extra_cells = self._has_warned = False

    def describe(self, *indices: int) -> str:
        """Names some columns, for a message."""
        return " and ".join(repr(self.titles[i]) if self.titles else str(i) for i in indices)

    def error(self, problem: str) -> InputError:
        """Returns an error that lists the columns."""
        shown = self.titles or [values[0][:30] for values in self.values]
        listing = ", ".join(f"{index}: {title!r}" for index, title in enumerate(shown[:40]))
        verb = "are" if self.titles else "have no header, and start"
        if self.nested:
            problem += (
                f" Column {self.describe(*self.nested)} holds nested objects or lists, as in Label "
                "Studio's JSON export, or in data for tagging, which is not supported. Save the "
                "data as a flat table such as CSV, with plain text in its cells."
            )
        return InputError(f"{self.table.name}: {problem} The columns {verb}: {listing}.")

    def check_text(self, indices: Sequence[int]) -> None:
        """Raises unless these columns can be read as text."""
        if nested := self.nested & {*indices}:
            raise self.error(f"column {self.describe(*nested)} is no text.")

    def index(self, column: Column) -> int:
        """Returns the index of a column that the user named."""
        if isinstance(column, int) and 0 <= column < self.width:
            return column
        names = [*map(fold, self.titles)]
        if isinstance(column, str) and names.count(fold(column)) == 1:
            return names.index(fold(column))
        raise self.error(f"there is no single column {column!r}.")

    def rows(self, indices: Sequence[int]) -> Iterator[Row]:
        """Yields the text of these columns, in each row of data that is not blank."""
        rows = itertools.dropwhile(lambda row: row[0] != self.first_place, self.table.rows())
        for place, cells in rows:
            if len(cells) != self.width:
                if not any(map(cell_text, cells)):
                    continue
                self.check_width(place, cells, max(indices) + 1)
                cells = [*cells, *[""] * self.width]
            chosen = [cell_text(cells[index]) for index in indices]
            if len(max(chosen, key=len)) > MAX_LINE_BYTES:
                raise InputError(f"{self.table.at(place)}: a cell is over the limit of 1 MiB.")
            is_header = self._header and chosen == [self._header[index] for index in indices]
            if not is_header and (any(chosen) or any(map(cell_text, cells))):
                yield place, chosen

    def check_width(self, place: int, cells: list[str], needed: int) -> None:
        """Raises if a separator too many or too few has shifted the cells of a row."""
        is_wide = any(map(cell_text, cells[self.width :]))
        if self.table.separator is None or not (is_wide or len(cells) < needed):
            return
        problem = (
            f"{self.table.at(place)}: expected {self.width} columns, found {len(cells)}: "
            f"{cells!r:.120}. The row is {'wider' if is_wide else 'narrower'} than the rest."
        )
        if not (is_wide and self.ignores_extra_cells):
            raise InputError(
                f"{problem} A cell that holds {self.table.separator!r} needs quotes (see --quote "
                "and --separator). In a TSV file of pairs, --columns ignores further cells."
            )
        if not self._has_warned:
            logger.warning("%s Further cells are ignored, also in later rows.", problem)
        self._has_warned = True

    def report(self, count: int, what: str, examples: Sequence[str]) -> None:
        """Logs what was read and how, so that a wrong guess shows."""
        header = f" The header is {self.table.unit} {self.header_place}." * bool(self._header)
        shown = "".join(f"\n  {example}" for example in examples)
        logger.info("%s: %s %s.%s%s", self.table.name, f"{count:,}", what, header, shown)
