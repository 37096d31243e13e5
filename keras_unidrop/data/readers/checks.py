"""The check of what was read, whatever its format. It names the row of anything implausible."""

import collections
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from keras_unidrop.data.readers.label_cells import Label, as_score
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
_FEWEST_ROWS_TO_JUDGE = 20
_MISSING = re.compile(r"n/?a|<na>|nan|null|[-+]?inf|[-?.]|\\n|#(n/a|[a-z/0]+[!?])", re.IGNORECASE)
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_ID = re.compile(r"[\w.:/-]*\d[\w.:/-]*", re.ASCII)


def check_labels(
    counts: Mapping[str, int],
    meanings: Mapping[str, Label],
    place_of: Callable[[str], str],
    is_guess: bool,
) -> None:
    """Raises or warns if the labels are unlikely to be what the user meant.

    Args:
        counts: How often each distinct cell of the label's column comes.
        meanings: The label or labels of each such cell.
        place_of: Names the first row with a cell.
        is_guess: Whether neither the user nor the header says that this column is the label.
    """
    if any(isinstance(label, tuple) for label in meanings.values()):
        cells = {name: cell for cell in reversed([*counts]) for name in meanings[cell]}
        _warn_of_spellings({name: name for name in cells}, lambda name: place_of(cells[name]))
        return
    labels = {cell: str(label) for cell, label in meanings.items()}
    scores = {cell: as_score(label) for cell, label in labels.items()}
    has_fractions = any(score % 1 for score in scores.values() if score is not None)
    words = [cell for cell, score in scores.items() if score is None]
    _check_stray_words(counts, words, has_fractions, place_of)
    if words or not has_fractions:
        _check_classes(counts, labels, place_of, is_guess and bool(words))
    if words or not has_fractions or len(counts) < _FEWEST_ROWS_TO_JUDGE:
        _warn_of_spellings(labels, place_of)


def check_all_used(titles: Sequence[str], labels: Iterable[Label], name: str) -> None:
    """Warns of a column of labels that holds only 0s, as a model never learns of that label."""
    used = {each for label in labels for each in ([label] if isinstance(label, str) else label)}
    if unused := [title for title in titles if title not in used]:
        logger.warning("%s: no example has the label(s) %s.", name, str(unused)[1:-1])


def _check_stray_words(
    counts: Mapping[str, int], words: list[str], has_fractions: bool, place_of: Callable[[str], str]
) -> None:
    rows, numbers = sum(counts.values()), len(counts) - len(words)
    missing = [word for word in words if _MISSING.fullmatch(word)]
    is_mostly_numbers = bool(words) and numbers > 2 * len(words)
    # Classes repeat and scores do not. Codes such as V58.6 may stand beside those like 250.1.
    are_scores = is_mostly_numbers and has_fractions and 5 * numbers > min(rows, 500)
    strays = [word for word in words if are_scores and not re.search(r"\d", word)]
    if strays or (numbers > 1 and missing and missing == words):
        word = (missing or strays)[0]
        raise InputError(
            f"{place_of(word)}: the label {word!r} is no number, but the others are. Mend or "
            f"remove the {counts[word]} row(s) that have it."
        )
    if missing:
        logger.warning("%s: %r is taken as a class.", place_of(missing[0]), missing[0])
    elif is_mostly_numbers and (has_fractions or 20 * sum(counts[w] for w in words) < rows):
        message = "%s: the label %r is no number, so all labels are taken as classes."
        logger.warning(message, place_of(words[0]), words[0])


def _check_classes(
    counts: Mapping[str, int], labels: dict[str, str], place_of: Callable[[str], str], refuse: bool
) -> None:
    sizes: collections.Counter[str] = collections.Counter()
    for cell, count in counts.items():
        sizes[labels[cell]] += count
    rows = sizes.total()
    alone = [cell for cell in counts if sizes[labels[cell]] == 1]
    if rows >= _FEWEST_ROWS_TO_JUDGE and 2 * len(alone) > rows:
        problem = (
            f"{place_of(alone[0])}: labels such as {alone[0][:40]!r} make {len(sizes):,} classes "
            f"for {rows:,} rows"
        )
        if refuse:
            raise InputError(
                f"{problem}, so no column looks like a label. Name it with --label (label= in "
                "Python) if there is one."
            )
        logger.warning("%s. Is that the right column? For scores, pass --regression.", problem)
    elif alone and rows >= 4 * len(sizes):
        for cell in alone[:3]:
            message = "%s: the class %r has only this example. Is it a slip, a header or a total?"
            logger.warning(message, place_of(cell), labels[cell])
        if len(alone) > 3:
            logger.warning("%d more classes have only one example.", len(alone) - 3)


def _warn_of_spellings(labels: dict[str, str], place_of: Callable[[str], str]) -> None:
    alike = collections.defaultdict(list)
    for cell, label in labels.items():
        score = as_score(label)
        alike[label.casefold() if score is None else score].append(cell)
    for cells in [cells for cells in alike.values() if len(cells) > 1][:3]:
        merge = len({labels[cell] for cell in cells}) < len(cells)
        outcome = "merge into one" if merge else "differ only in case or spelling"
        logger.warning("%s: the labels %s %s.", place_of(cells[1]), str(cells)[1:-1], outcome)


def check_texts(
    texts: Sequence[tuple[str, ...]], labels: Sequence[str], place: Callable[[int], str]
) -> None:
    """Warns of texts that are blank, ids, a table's total, or sentences less their first word."""
    if blank := [index for index, each in enumerate(texts) if not all(each)]:
        logger.warning("%s: the first of %d blank text(s).", place(blank[0]), len(blank))
    if _TOTAL.fullmatch(texts[-1][0]) and as_score(labels[-1]) is not None:
        logger.warning("%s: this row looks like a total, not an example.", place(len(texts) - 1))
    if holds_ids([each[0] for each in texts[:SAMPLE_ROWS]]):
        logger.warning("%s: the texts, such as %r, look like ids.", place(0), texts[0][0])
    if "The" in labels[:SAMPLE_ROWS]:
        logger.warning(
            "%s: labels such as 'The' look like the first words of sentences. If a mark stands "
            "between text and label, name it with --separator.",
            place(labels.index("The")),
        )


def holds_ids(cells: Sequence[str]) -> bool:
    """Whether nearly all of a column's cells are numbers or codes."""
    return 10 * sum(bool(_ID.fullmatch(cell)) for cell in cells) > 9 * len(cells)


def check_pairs(pairs: Sequence[Sequence[str]], place: str) -> None:
    """Warns if the first pairs of a corpus, which start at `place`, are no translations."""
    for side, cells in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
        if holds_ids(cells):
            logger.warning("%s: the %s holds no text, only ids such as %r.", place, side, cells[0])
    if 10 * sum(source == target for source, target in pairs) > 9 * len(pairs):
        logger.warning("%s: the source and the target are the same text.", place)


def show_pairs(pairs: Sequence[Sequence[str]]) -> list[str]:
    """Returns the first pairs as lines of the log."""
    return [f"{source[:70]!r} -> {target[:70]!r}" for source, target in pairs[:2]]
