"""The examples in a table of labelled text."""

import collections
import logging
import sys
from collections.abc import Callable
from typing import Any

from keras_unidrop.data.readers import checks, label_cells, label_columns
from keras_unidrop.data.readers.columns import Columns, fold
from keras_unidrop.data.readers.label_columns import as_column_list
from keras_unidrop.data.readers.tables import Table
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)


def select(
    table: Table,
    text: Any = None,
    label: Any = None,
    multi_label: bool | None = None,
    weight: Any = None,
) -> list[tuple]:
    """Returns each row as `(texts, label)`, or with `weight` as `(texts, label, weight)`.

    The arguments are those of `read_labelled`.
    """
    columns, (text_at, label_at, weight_at) = _choose(table, text, label, multi_label, weight)
    places, texts, cells, weights = [], [], [], []
    titles = [columns.titles[index] if columns.titles else str(index) for index in label_at]
    for place, row in columns.rows([*text_at, *label_at, *weight_at]):
        places.append(place)
        if weight_at:
            weights.append(_weight(row.pop(), table.at(place)))
        texts.append(tuple(row[: len(text_at)]))
        cells.append(sys.intern("\t".join(row[len(text_at) :])))
    if not any(map(all, texts)):
        raise columns.error(f"column {columns.describe(*text_at)} has no text.")

    def place_of(cell: str) -> str:
        return table.at(places[cells.index(cell)])

    counts = collections.Counter(cells)
    if len(label_at) > 1:
        meanings = {cell: _switched_on(cell, titles, multi_label, place_of) for cell in counts}
        checks.check_all_used(titles, meanings.values(), table.name)
    else:
        title = fold(titles[0])
        meanings = label_cells.interpret(counts, title, multi_label, place_of)
        is_guess = label is None and not label_columns.LABEL_NAME.fullmatch(title)
        checks.check_labels(counts, meanings, place_of, is_guess)
    checks.check_texts(texts, cells, lambda index: table.at(places[index]))
    parts = [texts, [meanings[cell] for cell in cells], *([weights] if weight_at else [])]
    examples = list(zip(*parts, strict=True))
    columns.report(
        len(examples),
        f"examples, with the text in column {columns.describe(*text_at)} and the label in column "
        f"{columns.describe(*label_at)}",
        [_shown(examples[i]) for i in sorted({0, len(examples) // 2, len(examples) - 1})],
    )
    if unused := label_columns.prose_columns(columns, text_at + label_at):
        logger.info(
            "It has more text in column %s, which --text can name.", columns.describe(*unused)
        )
    return examples


def _choose(
    table: Table, text: Any, label: Any, multi_label: bool | None, weight: Any
) -> tuple[Columns, list[list[int]]]:
    """Returns the table's columns, and the indices of the texts', the labels' and the weight's."""
    named = [*map(as_column_list, (text, label, weight), ("text", "label", "weight"))]
    if len(named[0]) > 2 or len(named[2]) > 1:
        raise InputError(
            "`text` is one column, or two for pairs, and `weight` is one. "
            f"Received: text={text!r}, weight={weight!r}"
        )
    columns = label_columns.find_columns(table, [column for each in named for column in each])
    if columns.width == 1:
        raise InputError(
            f"{table.name} has one column, but needs a text and a label: its rows share no usual "
            "separator, and their first words do not repeat as labels would. Name the separator "
            "with --separator (separator= in Python)."
        )
    texts, labels, weights = ([*map(columns.index, each)] for each in named)
    texts = texts or label_columns.find_texts(columns, labels + weights)
    labels = labels or label_columns.find_labels(columns, texts + weights, multi_label)
    if len({*texts, *labels, *weights}) < len(texts + labels + weights):
        raise columns.error("the text, the label and the weight must be different columns.")
    return columns, [texts, labels, weights]


def _switched_on(
    joined: str, titles: list[str], multi_label: bool | None, place_of: Callable[[str], str]
) -> label_cells.Label:
    """Returns the names of the 0/1 columns that have a 1, given their cells joined by tabs."""
    names = []
    for title, cell in zip(titles, joined.split("\t"), strict=False):
        if fold(cell) not in label_cells.SWITCHES:
            raise InputError(
                f"{place_of(joined)}: column {title!r} has {cell!r}. Where several columns are "
                "the labels, each holds 0 or 1."
            )
        if label_cells.SWITCHES[fold(cell)]:
            names.append(title)
    if multi_label is False and len(names) != 1:
        raise InputError(f"{place_of(joined)}: this example has {len(names)} labels, not one.")
    return names[0] if multi_label is False else tuple(sorted(names))


def _weight(cell: str, place: str) -> float:
    weight = label_cells.as_score(cell)
    if weight is None or weight < 0:
        raise InputError(f"{place}: the weight {cell!r} is not a number from 0 up.")
    return weight


def _shown(example: tuple) -> str:
    texts, label, *weight = example
    label = list(label) if isinstance(label, tuple) else label
    shown = " + ".join(repr(text[:70]) for text in texts)
    return f"{shown} -> {label!r}" + (f" (weight {weight[0]:g})" if weight else "")
