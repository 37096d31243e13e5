"""The examples in a table of labelled text."""

import collections
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_unidrop.data.readers import checks, label_cells, label_columns
from keras_unidrop.data.readers.columns import Columns
from keras_unidrop.data.readers.delimited import Row
from keras_unidrop.data.readers.label_cells import Label, Place, as_score, label_key
from keras_unidrop.data.readers.names import LABEL_NAME, fold
from keras_unidrop.data.readers.tables import Table
from keras_unidrop.errors import InputError
from keras_unidrop.utils.checks import check_choice

logger = logging.getLogger(__name__)

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean|):?", re.IGNORECASE)
_MISSING = re.compile(r"n/?a|<na>|nan|null|[-+]?inf|[-?.]|\\n|#(n/a|[a-z/0]+[!?])", re.IGNORECASE)


class Options(NamedTuple):
    """The arguments of `read_labelled` that are about columns and labels."""

    text: Any = None
    label: Any = None
    weight: Any = None
    header: bool | None = None
    multi_label: bool | None = None
    skip_unlabelled: bool | None = None
    decimal: str | None = None


def select(tables: Sequence[Table], options: Options) -> list[tuple]:
    """Returns each row as `(texts, label)`, or with `weight` as `(texts, label, weight)`."""
    check_choice("decimal", options.decimal or ".", (".", ","))
    parts = [_examples(table, options) for table in tables]
    if len({len(part[0][0]) for part in parts}) > 1:
        raise InputError(f"Only some of {[table.name for table in tables]} have sentence pairs.")
    if len({type(part[0][1]) for part in parts}) > 1:  # In one file, no example has two labels.
        parts = [_examples(table, options._replace(multi_label=True)) for table in tables]
    return _with_usual_spellings([example for part in parts for example in part])


def _with_usual_spellings(rows: list[tuple]) -> list[tuple]:
    """Labels that differ only in case, as True and true do, get their commonest spelling."""
    is_multi = isinstance(rows[0][1], tuple)
    counts = collections.Counter(
        name for row in rows for name in (row[1] if is_multi else row[1:2])
    )
    keys = {name: label_key(name) for name in counts}
    if {*keys.values()} == {"true", "false", "1", "0"}:
        keys = {name: str(label_cells.SWITCHES[key]) for name, key in keys.items()}
    by_key = {keys[name]: name for name, _ in reversed(counts.most_common())}
    usual = {name: by_key[keys[name]] for name in counts}
    if len(by_key) == len(counts):
        return rows
    logger.warning("These labels get their usual spelling: %.200s", {*usual} - {*usual.values()})
    if is_multi:
        return [(row[0], tuple(sorted({usual[x] for x in row[1]})), *row[2:]) for row in rows]
    return [(texts, usual[label], *weight) for texts, label, *weight in rows]


def _examples(table: Table, options: Options) -> list[tuple]:
    columns, (text_at, label_at, weight_at) = _choose(table, options)
    rows = _accepted(columns, [*text_at, *label_at, *weight_at])
    first, last = len(text_at), len(text_at) + len(label_at)
    if len(label_at) == 1:
        rows = _labelled(table, rows, first, options.skip_unlabelled)
    texts = [tuple(row[:first]) for _, row in rows]
    cells = ["\t".join(row[first:last]) for _, row in rows]
    if not any(map(all, texts)):
        raise columns.error(f"column {columns.describe(*text_at)} has no text.")

    def place(index: int) -> str:
        return table.at(rows[index][0])

    def place_of(cell: str) -> str:
        return place(cells.index(cell))

    titles = [columns.titles[index] if columns.titles else str(index) for index in label_at]
    title, distinct, multi_label = fold(titles[0]), dict.fromkeys(cells), options.multi_label
    # A cell that is stored as a number is in no doubt.
    marks = ["." if i in columns.typed_decimals else options.decimal for i in range(columns.width)]
    if len(label_at) > 1:
        meanings = {cell: _switched_on(cell, titles, multi_label, place_of) for cell in distinct}
        used = {name for x in meanings.values() for name in (x if isinstance(x, tuple) else [x])}
        if unused_labels := [title for title in titles if title not in used]:
            logger.warning("%s: no example has the label(s) %s.", table.name, unused_labels)
    else:
        checks.check_not_tags(texts, cells, place(0))
        meanings = label_cells.interpret(distinct, title, multi_label, marks[label_at[0]], place_of)
    labels: list[Any] = [meanings[cell] for cell in cells]
    if isinstance(labels[0], str):
        checks.check_labels(
            labels, place, options.label is None and not LABEL_NAME.fullmatch(title)
        )
    checks.check_texts(texts, place)
    weights = [_weights([row[last] for _, row in rows], marks[at], place) for at in weight_at]
    examples = list(zip(texts, labels, *weights, strict=True))
    what = f"text in column {columns.describe(*text_at)} and the label in column "
    what += columns.describe(*label_at)
    if unused := label_columns.prose_columns(columns, text_at + label_at):
        what += f". It has more text in column {columns.describe(*unused)}, which --text can name"
    some = [examples[i] for i in sorted({0, len(examples) // 2, len(examples) - 1})]
    shown = [f"{checks.show(words)} -> {', '.join(map(repr, rest))}" for words, *rest in some]
    columns.report(len(examples), f"examples, with the {what}", shown)
    return examples


def _accepted(columns: Columns, indices: list[int]) -> list[Row]:
    """Returns the rows, less those that an annotator turned down in Prodigy's column `answer`."""
    for at, name in enumerate(columns.titles):
        is_verdict = {*columns.values[at]} <= {"accept", "reject", "ignore", ""}
        if fold(name) == "answer" and is_verdict and at not in indices:
            rows = list(columns.rows([*indices, at]))
            kept = [(place, row) for place, row in rows if row[-1] not in ("reject", "ignore")]
            return _left_out(columns.table, rows, kept, "whose `answer` is reject or ignore")
    return list(columns.rows(indices))


def _labelled(table: Table, rows: list[Row], at: int, skip: bool | None) -> list[Row]:
    """Returns the rows, less a last one of totals, and with `skip` less those with no label."""
    counts = collections.Counter(row[at] for _, row in rows)
    last = rows[-1][1]
    if _TOTAL.fullmatch(last[0]) and counts[last[at]] == 1 < len(rows) and as_score(last[at]):
        rows = _left_out(table, rows, rows[:-1], "of totals")
    are_names = all(as_score(cell) is None for cell in counts if cell != "-1") and len(counts) > 1
    marks = [cell for cell in counts if _MISSING.fullmatch(cell) or (cell == "-1" and are_names)]
    marks = [cell for cell in marks if cell != "-" or "+" not in counts]  # Those two are classes.
    if marks and skip is None:
        raise InputError(
            f"{table.at(next(place for place, row in rows if row[at] == marks[0]))}: the label "
            f"{marks[0]!r} may mean that there is none. To leave out the {counts[marks[0]]} row(s) "
            "with it, pass --skip-unlabelled. If it is a class, pass --no-skip-unlabelled."
        )
    kept = [row for row in rows if row[1][at] not in ("", *marks)] if skip else rows
    return _left_out(table, rows, kept, "with no label")


def _left_out(table: Table, rows: list[Row], kept: list[Row], why: str) -> list[Row]:
    if not kept:
        raise InputError(f"{table.name} has only rows {why}.")
    if len(kept) < len(rows):
        logger.warning("%s: left out %d row(s) %s.", table.name, len(rows) - len(kept), why)
    return kept


def _choose(table: Table, options: Options) -> tuple[Columns, list[list[int]]]:
    """Returns the table's columns, and the indices of the texts', the labels' and the weight's."""
    named = [*map(label_columns.as_column_list, options[:3], ("text", "label", "weight"))]
    if len(named[0]) > 2 or len(named[2]) > 1:
        raise InputError(
            f"`text` is one column or two, and `weight` is one. Received: {named[::2]}"
        )
    columns = label_columns.find_columns(table, [c for each in named for c in each], options.header)
    if columns.width == 1:
        raise columns.error(
            "it has one column, but needs a text and a label. If a mark stands between them, "
            "name it with --separator (separator= in Python)."
        )
    texts, labels, weights = ([*map(columns.index, each)] for each in named)
    texts = texts or label_columns.find_texts(columns, labels + weights)
    columns.check_text(texts)
    labels = labels or label_columns.find_labels(columns, texts + weights, options.multi_label)
    if len({*texts, *labels, *weights}) < len(texts + labels + weights):
        raise columns.error("the text, the label and the weight must be different columns.")
    return columns, [texts, labels, weights]


def _switched_on(joined: str, titles: list[str], multi_label: bool | None, at: Place) -> Label:
    """Returns the names of the 0/1 columns that have a 1, given their cells joined by tabs."""
    names = []
    for title, cell in zip(titles, joined.split("\t"), strict=False):
        if fold(cell) not in label_cells.SWITCHES:
            raise InputError(
                f"{at(joined)}: column {title!r} has {cell!r}. Where several columns are "
                "the labels, each holds 0 or 1."
            )
        if label_cells.SWITCHES[fold(cell)]:
            names.append(title)
    if multi_label is False and len(names) != 1:
        raise InputError(f"{at(joined)}: this example has {len(names)} labels, not one.")
    return names[0] if multi_label is False else tuple(sorted(names))


def _weights(cells: list[str], decimal: str | None, place: Callable[[int], str]) -> list[Any]:
    plain = label_cells.plain_numbers({*cells}, decimal, lambda cell: place(cells.index(cell)))
    weights = [as_score(plain.get(cell, cell)) for cell in cells]
    for index, weight in enumerate(weights):
        if weight is None or weight < 0:
            raise InputError(f"{place(index)}: the weight {cells[index]!r} is no number from 0 up.")
    return weights
