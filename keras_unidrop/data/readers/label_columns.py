"""Finds the header of labelled text, and the columns with the text and with the label."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from keras_unidrop.data.readers.columns import (
    HEAD_ROWS,
    Column,
    Columns,
    below_title,
    fold,
    sample_rows,
)
from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.label_cells import SWITCHES
from keras_unidrop.data.readers.tables import Table
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

LABEL_NAME = re.compile(
    r"(gold[ _])?(labels?|class|category|intent|target|sentiment|quality|score|is_duplicate|y)"
    r"([ _](id|index|name|text))?"
)
_TEXT_NAME = re.compile(
    r"(#\d )?(text|sentence|question|string|premise|hypothesis|utterance|review)"
    r"([ _]?[12ab]|_pair)?"
)
_ROW_NUMBER_NAME = re.compile(r"(.*[ _])?(id|idx|index)|unnamed: 0|__index_level_0__|")
_PAIR_NAMES = (["premise", "hypothesis"], ["question", "sentence"])
# In the scripts without spaces, from Thai to Chinese, a word is about two characters.
_WORD = re.compile(r"[\u0e00-\u109f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u109f\u3040-\u9fff]+")


def as_column_list(value: Any, name: str) -> list[Column]:
    """Returns an argument that names no column, one or several as a list."""
    columns = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if not all(type(column) in (int, str) for column in columns):
        raise InputError(f"`{name}` must be columns' names or numbers. Received: {name}={value!r}")
    return columns


def find_columns(table: Table, named: Sequence[Column]) -> Columns:
    """Returns the table's columns, with their header if the names or the cells give it away."""
    sample = sample_rows(table)
    if table.names is not None or not sample:
        return Columns(table, sample, has_header=False)
    given = {fold(column) for column in named if isinstance(column, str)}

    def known(row: Row) -> list[int]:
        return [
            index
            for index, name in enumerate(map(fold, row[1]))
            if name in given or LABEL_NAME.fullmatch(name) or _TEXT_NAME.fullmatch(name)
        ]

    for start, row in enumerate(sample[:HEAD_ROWS]):
        if len(known(row)) > 1 and (start <= below_title(sample) or len(known(row)) == len(row[1])):
            return Columns(table, sample[start:], has_header=True)
    top, sample = sample[0], sample[below_title(sample) :]
    # "question" may also be a label, and then it comes again in its column.
    has_name = any(not _recurs(table, sample[0][1], index) for index in known(sample[0]))
    has_header = has_name or _is_unlike_the_rest(table, sample)
    if top != sample[0] and not has_header:  # With no header below it, it may be a broken row.
        logger.warning("%s: this has one cell, and is taken for a title.", table.at(top[0]))
    return Columns(table, sample, has_header)


def _recurs(table: Table, first: list[str], index: int) -> bool:
    rows = (cells for _, cells in table.rows() if first[index] in cells[index : index + 1])
    return any([str(cell or "").strip() for cell in cells[: len(first)]] != first for cells in rows)


def _is_unlike_the_rest(table: Table, sample: list[Row]) -> bool:
    """Whether the first row has a short name above each text, and a word above some labels."""
    first = sample[0][1]
    below = [[r[i] for _, r in sample if i < len(r) and r != first] for i in range(len(first))]
    texts = [name for name, cells in zip(first, below, strict=True) if _is_prose(cells)] or first
    return all(len(_WORD.findall(name)) <= 3 for name in texts) and any(
        name
        and cells
        and not re.search(r"\d", name)
        and (_has_numbers(cells) or 2 * len(set(cells)) <= len(cells))
        and not _recurs(table, first, index)
        for index, (name, cells) in enumerate(zip(first, below, strict=True))
    )


def _has_numbers(cells: list[str]) -> bool:
    return all(re.search(r"\d", cell) for cell in cells) and not _is_prose(cells)


def _is_varied(cells: list[str]) -> bool:
    return 2 * len(set(cells)) > len(cells)


def _is_prose(cells: list[str]) -> bool:
    words = sum(len(cell.split()) + (not cell.isascii()) for cell in cells)
    return _is_varied(cells) and words > 1.5 * len(cells)


def prose_columns(columns: Columns, taken: Sequence[int]) -> list[int]:
    """Returns the other columns that hold sentences."""
    return [i for i, cells in enumerate(columns.values) if i not in taken and _is_prose(cells)]


def find_texts(columns: Columns, taken: Sequence[int]) -> list[int]:
    """Returns the column, or the pair of columns, with the text."""
    titles = {i: fold(title) for i, title in enumerate(columns.titles) if i not in taken}
    named = sorted((i for i in titles if _TEXT_NAME.fullmatch(titles[i])), key=titles.__getitem__)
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


def find_labels(columns: Columns, taken: Sequence[int], multi_label: bool | None) -> list[int]:
    """Returns the column with the label, or for `multi_label` the columns of 0s and 1s."""
    free = [i for i, cells in enumerate(columns.values) if i not in taken and any(cells)]
    names = [*map(fold, columns.titles)] or ["?"] * columns.width
    found = [index for index in free if LABEL_NAME.fullmatch(names[index])]
    if len(found) > 1 and {names[index] for index in found} <= {
        "label",
        "label_text",
        "label_name",
    }:
        return [min(found, key=lambda index: len(names[index]))]
    found = found or [
        index
        for index in free
        if not (_is_varied(columns.values[index]) and _ROW_NUMBER_NAME.fullmatch(names[index]))
    ]
    if len(found) > 1 or not columns.titles:
        found = [index for index in found if not _counts_rows(columns, index)]
    switches = [i for i in free if SWITCHES.keys() >= set(map(fold, columns.values[i]))]
    if len(switches) > 1 and (multi_label or len(found) > 1):
        if multi_label and columns.titles:
            return switches
        raise _ambiguous(columns, "label", " For multi-label data, name all its 0/1 columns.")
    if len(found) != 1:
        raise _ambiguous(columns, "label")
    return found


def _counts_rows(columns: Columns, index: int) -> bool:
    cells = columns.values[index]
    return columns.width > 2 and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _ambiguous(columns: Columns, role: str, hint: str = "") -> InputError:
    return columns.error(
        f"cannot tell which column is the {role}. Name it with --{role} ({role}= in Python), by "
        f"its name or its number.{hint}"
    )
