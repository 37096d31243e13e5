"""Finding a table's header, and the columns that hold the text and the label."""

import collections
import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from keras_unidrop.data.readers.tables import Table
from keras_unidrop.data.readers.tsv_quoting import Row
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Column = int | str

_HEAD_ROWS = 10
_SAMPLE_ROWS = 2000
_LABEL = re.compile(
    r"(gold[ _])?(labels?|class|category|intent|target|sentiment|quality|score|is_duplicate|y)"
    r"([ _](id|index|name|text))?"
)
_TEXT = re.compile(
    r"(#\d )?(text|sentence|question|string|premise|hypothesis|utterance|review)"
    r"([ _]?[12ab]|_pair)?"
)
_ROW_NUMBER = re.compile(r"(.*[ _])?(id|idx|index)|unnamed: 0|")
_PAIRS = (["premise", "hypothesis"], ["question", "sentence"])


class Example(NamedTuple):
    """One or two texts, their label, and the line that they stand on."""

    texts: tuple[str, ...]
    label: str
    line: int


def select(
    table: Table, text: Column | Sequence[Column] | None, label: Column | None, name: str
) -> list[Example]:
    """Returns the examples of the named columns, or of the only ones that can be meant."""
    wanted = [] if text is None else [text] if isinstance(text, str | int) else list(text)
    if len(wanted) > 2:
        raise InputError(f"`text` must be one column, or two for pairs. Received: text={text!r}")
    names, rows = table.names, table.rows
    if names is None:
        given = {_fold(column) for column in (*wanted, label) if isinstance(column, str)}
        names, rows = _split_header(rows, given)
    if not rows:
        raise InputError(f"{name} has no rows of data.")
    layout = _Layout(names, rows, name)
    texts = [layout.index(column) for column in wanted]
    target = None if label is None else layout.index(label)
    texts = texts or layout.find_texts(target)
    target = layout.find_label(texts) if target is None else target
    if len({*texts, target}) <= len(texts):
        raise InputError(f"The text and the label must be different columns. {layout.listing()}")
    examples = [layout.example(row, texts, target) for row in rows]
    if not names and _is_header(examples):
        logger.info("%s, line %d: skipped the header.", name, examples.pop(0).line)
    layout.report(texts, target, examples)
    return examples


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _split_header(rows: list[Row], given: set[str]) -> tuple[list[str], list[Row]]:
    """Returns the header, if its names give it away, and the rows below it or below a title."""
    filled = [sum(map(bool, cells)) for _, cells in rows[:_HEAD_ROWS]]
    # A title has one cell. Anything fuller may be data, and is never skipped.
    rows = rows[next((place for place, count in enumerate(filled) if count > 1), 0) :]
    cells = rows[0][1] if rows else []
    below = [row for row in rows if row[1] != cells]  # Files joined with `cat` repeat the header.
    known = [
        index
        for index, cell in enumerate(map(_fold, cells))
        if cell in given or _LABEL.fullmatch(cell) or _TEXT.fullmatch(cell)
    ]
    # "question" may also be a label, and then it comes again in its column.
    recurs = any(row[1][i : i + 1] == [cells[i]] for row in below for i in known)
    return (cells, below) if len(known) > 1 or (known and not recurs) else ([], rows)


def _is_header(examples: list[Example]) -> bool:
    """Whether the first row has a word for a text, and a label that is unlike the others."""
    counts = collections.Counter(example.label for example in examples)
    first = examples[0]
    if counts.pop(first.label) > 1 or any(len(text.split()) > 3 for text in first.texts):
        return False
    has_digits = [any(map(str.isdigit, label)) for label in counts]
    is_word = not any(map(str.isdigit, first.label))
    return is_word and bool(counts) and (all(has_digits) or 2 * len(counts) <= counts.total())


class _Layout:
    """What a table's columns are called, and what they hold."""

    def __init__(self, names: list[str], rows: list[Row], file: str) -> None:
        sample = [cells for _, cells in rows[:_SAMPLE_ROWS]]
        self._width = len(names) or collections.Counter(map(len, sample)).most_common(1)[0][0]
        self._titles = names
        self._names = [_fold(name) for name in names] or [""] * self._width
        self._values = [
            [cells[i] for cells in sample if i < len(cells)] for i in range(self._width)
        ]
        self._file = file

    def listing(self) -> str:
        """Describes the columns, for an error message."""
        shown = self._titles or [(values or [""])[0][:30] for values in self._values]
        columns = ", ".join(f"{index}: {title!r}" for index, title in enumerate(shown))
        return f"The columns {'are' if self._titles else 'have no header, and start'}: {columns}."

    def index(self, column: Column) -> int:
        """Returns the index of a column that the user named."""
        if isinstance(column, int) and 0 <= column < self._width:
            return column
        if isinstance(column, str) and self._titles and self._names.count(_fold(column)) == 1:
            return self._names.index(_fold(column))
        raise InputError(f"{self._file} has no single column {column!r}. {self.listing()}")

    def find_texts(self, label: int | None) -> list[int]:
        """Returns the column, or the pair of columns, with the text."""
        free = [index for index in range(self._width) if index != label]
        named = [index for index in free if _TEXT.fullmatch(self._names[index])]
        names = [self._names[index] for index in named]
        stems = {re.sub(r"[12]|[ _][ab]$|_pair", "", name) for name in names}
        if len(named) == 1 or (len(named) == 2 and len(stems) == 1):
            return sorted(named, key=self._names.__getitem__)
        for pair in _PAIRS:
            if sorted(names) == sorted(pair):
                return [self._names.index(name) for name in pair]
        wordy = [index for index in free if self._is_prose(index)]
        if named or len(wordy) != 1:
            raise self._ambiguous("text", "--text")
        return wordy

    def find_label(self, texts: list[int]) -> int:
        """Returns the column with the label."""
        free = [i for i in range(self._width) if i not in texts and any(self._values[i])]
        found = [index for index in free if _LABEL.fullmatch(self._names[index])]
        found = found or [index for index in free if not self._is_row_number(index)]
        if len(found) != 1:
            raise self._ambiguous("label", "--label")
        return found[0]

    def example(self, row: Row, texts: list[int], label: int) -> Example:
        """Reads one row."""
        line, cells = row
        if len(cells) <= max(*texts, label) or any(cells[self._width :]):
            raise InputError(
                f"{self._file}, line {line}: expected {self._width} columns, found {len(cells)}. "
                "A cell that holds the separator needs quotes around it."
            )
        if not cells[label]:
            raise InputError(f"{self._file}, line {line}: the label is blank.")
        return Example(tuple(cells[index] for index in texts), cells[label], line)

    def report(self, texts: list[int], label: int, examples: list[Example]) -> None:
        """Logs what was read, so that a wrong guess or a slip in the file shows."""

        def named(indices: list[int]) -> str:
            return " and ".join(repr(self._titles[i]) if self._titles else str(i) for i in indices)

        counts = collections.Counter(example.label for example in examples)
        logger.info(
            "%s: %s examples, with the text in column %s and labels such as %s in column %s.",
            *(self._file, f"{len(examples):,}", named(texts)),
            *(", ".join(repr(name[:30]) for name, _ in counts.most_common(3)), named([label])),
        )
        unused = [i for i in range(self._width) if i not in (*texts, label) and self._is_prose(i)]
        if unused:
            logger.info("It has more text in column %s, which --text can name.", named(unused))
        blank = [example.line for example in examples if not all(example.texts)]
        if len(blank) == len(examples):
            raise InputError(f"{self._file}: column {named(texts)} has no text. {self.listing()}")
        if blank:
            logger.warning(
                "%s: %d blank text(s), from line %d on.", self._file, len(blank), blank[0]
            )
        spellings = collections.Counter(map(_fold, counts))
        if alike := [name for name in counts if spellings[_fold(name)] > 1]:
            logger.warning("%s: the labels %s differ only in case.", self._file, alike[:6])
        first = examples[0]
        if not self._titles and counts[first.label] == 1 and 10 * len(counts) <= len(examples):
            logger.warning(
                "%s, line %d: no other example has the label %r. If this line is a header, name "
                "its columns with --text and --label.",
                *(self._file, first.line, first.label),
            )

    def _is_prose(self, index: int) -> bool:
        values = self._values[index]
        is_varied = 2 * len(set(values)) > len(values)
        # A script without spaces makes long words.
        return is_varied and sum(len(v.split()) + (not v.isascii()) for v in values) > 1.5 * len(
            values
        )

    def _is_row_number(self, index: int) -> bool:
        values = self._values[index]
        if self._titles:
            is_varied = 2 * len(set(values)) > len(values)
            return is_varied and bool(_ROW_NUMBER.fullmatch(self._names[index]))
        return (
            self._width > 2 and all(map(str.isdecimal, values)) and len(set(values)) == len(values)
        )

    def _ambiguous(self, role: str, flag: str) -> InputError:
        return InputError(
            f"{self._file}: cannot tell which column is the {role}. Name it with {flag} "
            f"({role}= in Python), by its name or its number. {self.listing()}"
        )
