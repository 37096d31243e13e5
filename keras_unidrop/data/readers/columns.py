"""A table's header, what its columns hold, and its rows of data."""

import itertools
import logging
import statistics
from collections.abc import Iterator, Sequence

from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.lines import MAX_LINE_BYTES
from keras_unidrop.data.readers.tables import Table, cell_text
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Column = int | str

HEAD_ROWS = 10  # A header is looked for among this many rows.
_SAMPLE_ROWS = 2000


def fold(name: Column) -> str:
    """Returns a name in the form in which names are compared."""
    return cell_text(name).casefold()


def sample_rows(table: Table) -> list[Row]:
    """Returns the first rows that are not blank, as text."""
    rows = ((place, [*map(cell_text, cells)]) for place, cells in table.rows())
    return list(itertools.islice((row for row in rows if any(row[1])), _SAMPLE_ROWS))


def below_title(sample: list[Row]) -> int:
    """Returns the index of the first row that is no title. A title has one cell."""
    return next((i for i, (_, row) in enumerate(sample[:HEAD_ROWS]) if sum(map(bool, row)) > 1), 0)


class Columns:
    """The columns of a table, which starts with the first row of `sample`.

    Attributes:
        titles: The columns' names, or nothing if they have none.
        header_place: Where the header is, if it is one of the rows.
        values: The first cells of each column.
    """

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
        self.values = [[row[i] for _, row in body if i < len(row)] for i in range(self.width)]

    def describe(self, *indices: int) -> str:
        """Names some columns, for a message."""
        return " and ".join(repr(self.titles[i]) if self.titles else str(i) for i in indices)

    def error(self, problem: str) -> InputError:
        """Returns an error that lists the columns."""
        shown = self.titles or [values[0][:30] for values in self.values]
        listing = ", ".join(f"{index}: {title!r}" for index, title in enumerate(shown[:40]))
        verb = "are" if self.titles else "have no header, and start"
        return InputError(f"{self.table.name}: {problem} The columns {verb}: {listing}.")

    def index(self, column: Column) -> int:
        """Returns the index of a column that the user named."""
        if isinstance(column, int) and 0 <= column < self.width:
            return column
        names = [*map(fold, self.titles)]
        if isinstance(column, str) and names.count(fold(column)) == 1:
            return names.index(fold(column))
        raise self.error(f"there is no single column {column!r}.")

    def rows(self, indices: Sequence[int], wide_rows: list[int] | None = None) -> Iterator[Row]:
        """Yields the text of these columns, in each row of data that is not blank.

        A row with too many cells is an error, unless there is a list of `wide_rows` to add it to.
        """
        for place, cells in itertools.dropwhile(
            lambda row: row[0] != self.first_place, self.table.rows()
        ):
            if len(cells) != self.width:
                if not any(map(cell_text, cells)):
                    continue
                self.check_width(place, cells, max(indices) + 1, wide_rows)
                cells = [*cells, *[""] * self.width]
            chosen = [cell_text(cells[index]) for index in indices]
            if len(max(chosen, key=len)) > MAX_LINE_BYTES:
                raise InputError(f"{self.table.at(place)}: a cell is over the limit of 1 MiB.")
            is_header = self._header and chosen == [self._header[index] for index in indices]
            if not is_header and (any(chosen) or any(map(cell_text, cells))):
                yield place, chosen

    def check_width(
        self, place: int, cells: list[str], needed: int, wide_rows: list[int] | None = None
    ) -> None:
        """Raises if a separator too many or too few has shifted the cells of a row."""
        if self.table.separator is None:
            return
        is_wide = any(map(cell_text, cells[self.width :]))
        if is_wide and wide_rows is not None:
            wide_rows.append(place)
        elif is_wide or len(cells) < needed:
            raise InputError(
                f"{self.table.at(place)}: expected {self.width} columns, found {len(cells)}: "
                f"{cells!r:.120}. The row is {'wider' if is_wide else 'narrower'} than the rest. "
                f"A cell that holds the separator {self.table.separator!r} needs quotes around it."
            )

    def report(self, count: int, what: str, examples: Sequence[str]) -> None:
        """Logs what was read and how, so that a wrong guess shows."""
        header = f" The header is {self.table.unit} {self.header_place}." * bool(self._header)
        shown = "".join(f"\n  {example}" for example in examples)
        logger.info("%s: %s %s.%s%s", self.table.name, f"{count:,}", what, header, shown)
