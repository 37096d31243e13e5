"""Finds the header of labelled text, and the columns with the text and with the label."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from keras_unidrop.data.readers.columns import Columns, below_title, sample_rows
from keras_unidrop.data.readers.delimited import HEAD_ROWS, Row
from keras_unidrop.data.readers.label_cells import SWITCHES
from keras_unidrop.data.readers.names import LABEL_NAME, TEXT_NAME, Column, fold, is_usual
from keras_unidrop.data.readers.tables import Table
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_ID_NAME = re.compile(r"(.*[ _])?(id|idx|index)|unnamed: 0|__index_level_0__|")
_PAIR_NAMES = (["premise", "hypothesis"], ["question", "sentence"])
# In the scripts without spaces, from Thai to Chinese, a word is about two characters.
_WORD = re.compile(r"[\u0e00-\u109f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u109f\u3040-\u9fff]+")


def as_column_list(value: Any, name: str) -> list[Column]:
    """Returns an argument that names no column, one or several as a list."""
    columns = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if not all(type(column) in (int, str) for column in columns):
        raise InputError(f"`{name}` must be columns' names or numbers. Received: {name}={value!r}")
    return columns


def find_columns(
    table: Table, named: Sequence[Column], header: bool | None, has_labels: bool = True
) -> Columns:
    """Returns the table's columns, with their header if the names or the cells give it away."""
    sample = sample_rows(table)
    if table.names is not None or not sample or header is False:
        return Columns(table, sample, has_header=False)
    given = {fold(column) for column in named if isinstance(column, str)}

    def known(row: Row) -> list[int]:
        if table.unit == "line" and not table.separator:  # A plain line may well be "Question".
            return [0] if fold(row[1][0]) in {"text", *given} else []
        return [i for i, name in enumerate(row[1]) if fold(name) in given or is_usual(name)]

    for start, row in enumerate(sample[:HEAD_ROWS]):
        is_near_top = start <= below_title(sample) + 1
        if len(known(row)) > 1 and (is_near_top or len(known(row)) == len(row[1])):
            return Columns(table, sample[start:], has_header=True)
    top, sample = sample[0], sample[below_title(sample) :]
    # "question" may also be a label, and then it comes again in its column.
    header = header or any(not _recurs(table, sample[0][1], index) for index in known(sample[0]))
    if not header and (below := _below_names(table, sample)):
        # A word above numbers is a name. Above classes it may be one more class, though with a
        # single example, from which nothing is learnt. A text to label must not be lost so.
        if not has_labels and not any(map(_has_numbers, below)):
            raise InputError(
                f"{table.at(sample[0][0])}: {sample[0][1]!r:.80} may be the header, or the first "
                "row to label. Pass --header or --no-header."
            )
        header = True
    if top != sample[0] and not header and has_labels:  # It may be a row that lacks its label.
        logger.warning("%s: this has one cell, and is taken for a title.", table.at(top[0]))
    return Columns(table, sample, header)


def _recurs(table: Table, first: list[str], index: int) -> bool:
    rows = (cells for _, cells in table.rows() if first[index] in cells[index : index + 1])
    return any([str(cell or "").strip() for cell in cells[: len(first)]] != first for cells in rows)


def _below_names(table: Table, sample: list[Row]) -> list[list[str]]:
    """Returns the columns of numbers or classes whose first cell is a word unlike the others."""
    first = sample[0][1]
    below = [[r[i] for _, r in sample if i < len(r) and r != first] for i in range(len(first))]
    texts = [name for name, cells in zip(first, below, strict=True) if _is_prose(cells)] or first
    if len(first) == 1 or any(len(_WORD.findall(name)) > 3 for name in texts):  # It is a text.
        return []
    return [
        cells
        for index, (name, cells) in enumerate(zip(first, below, strict=True))
        if re.fullmatch(r"\D+", name) and cells and (_has_numbers(cells) or not _is_varied(cells))
        if not _recurs(table, first, index)
    ]


def _has_numbers(cells: list[str]) -> bool:
    return all(re.search(r"\d", cell) for cell in cells) and not _is_prose(cells)


def _is_varied(cells: list[str]) -> bool:
    return 2 * len(set(cells)) > len(cells)


def _is_prose(cells: list[str]) -> bool:
    words = sum(len(cell.split()) + (not cell.isascii()) for cell in cells)
    return _is_varied(cells) and words > 1.5 * len(cells)


def prose_columns(columns: Columns, taken: Sequence[int]) -> list[int]:
    """Returns the other columns that hold sentences."""
    free = (i for i in range(columns.width) if i not in taken and i not in columns.nested)
    return [index for index in free if _is_prose(columns.values[index])]


def find_texts(columns: Columns, taken: Sequence[int]) -> list[int]:
    """Returns the column, or the pair of columns, with the text."""
    titles = {i: fold(title) for i, title in enumerate(columns.titles) if i not in taken}
    named = sorted((i for i in titles if TEXT_NAME.fullmatch(titles[i])), key=titles.__getitem__)
    names = [titles[index] for index in named]
    stems = {re.sub(r"[12]|[ _][ab]$|_pair", "", name) for name in names}
    if len(named) in (1, 2) and len(stems) == 1:
        return named
    for pair in _PAIR_NAMES:
        if names == sorted(pair):
            return [named[names.index(name)] for name in pair]
    found = [0] if columns.width == 1 else prose_columns(columns, taken)
    if not found and len(taken) == columns.width - 1:
        found = [index for index in range(columns.width) if index not in taken]
    if named or len(found) != 1:
        raise _ambiguous(columns, "text")
    return found


def check_model_takes(columns: Columns, indices: Sequence[int], pairs: bool) -> None:
    """Raises unless these columns are the one text, or the pair, that a model takes."""
    if len(indices) != 1 + pairs:
        needed = "a pair of texts. Name two columns" if pairs else "one text. Name its column"
        raise columns.error(f"the model takes {needed} with --text.")
    columns.check_text(indices)


def find_labels(columns: Columns, taken: Sequence[int], multi_label: bool | None) -> list[int]:
    """Returns the column with the label, or for `multi_label` the columns of 0s and 1s."""
    free = [i for i, cells in enumerate(columns.values) if i not in taken and any(cells)]
    names = [*map(fold, columns.titles)] or ["?"] * columns.width
    found = [index for index in free if LABEL_NAME.fullmatch(names[index])]
    if len(found) > 1 and all(re.fullmatch("label(_text|_name)?", names[i]) for i in found):
        return [min(found, key=lambda index: len(names[index]))]
    # Where there is a choice, a column of ids or of rows' numbers is no label.
    varied = [index for index in free if _is_varied(columns.values[index])]
    found = found or [i for i in free if not (i in varied and _ID_NAME.fullmatch(names[i]))]
    if columns.width > 2 and (len(found) > 1 or not columns.titles):
        numbers = [{*filter(str.isdecimal, cells)} for cells in columns.values]
        found = [index for index in found if len(numbers[index]) < len(columns.values[index])]
    switches = [i for i in free if SWITCHES.keys() >= set(map(fold, columns.values[i]))]
    if len(switches) > 1 and (multi_label or len(found) > 1):
        if multi_label and columns.titles:
            return switches
        raise _ambiguous(columns, "label", " For multi-label data, name all its 0/1 columns.")
    if len(found) != 1:
        raise _ambiguous(columns, "label")
    return found


def _ambiguous(columns: Columns, role: str, hint: str = "") -> InputError:
    flag = f"--{role} ({role}= in Python)"
    return columns.error(f"cannot tell which column is the {role}. Name it with {flag}.{hint}")
