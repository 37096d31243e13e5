"""The check of what was read, whatever its format. It names the row of anything implausible."""

import collections
import logging
import re
from collections.abc import Callable, Sequence

from keras_unidrop.data.readers.label_cells import as_score, items_of
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
FEWEST_ROWS_TO_JUDGE = 20
_CODE = re.compile(r"[A-Za-z]+\d[\w.]*|\d[\d.]*[A-Z]\w*")
_BIO_TAG = re.compile(r"O|[BIESLU]-.+")
_ID = re.compile(r"[\w.:/-]*\d[\w.:/-]*", re.ASCII)


def check_labels(labels: Sequence[str], place: Callable[[int], str], is_guess: bool) -> None:
    """Raises or warns if the examples' classes or scores are unlikely to be what the user meant.

    `is_guess` says that neither the user nor the header named their column as the label's.
    """
    sizes, rows = collections.Counter(labels), len(labels)
    scores = [score for score in map(as_score, sizes) if score is not None]
    words = [label for label in sizes if as_score(label) is None]
    has_fractions = any(score % 1 for score in scores)
    # Classes repeat and scores do not. Codes such as V58.6 may stand beside those like 250.1.
    are_scores = has_fractions and len(scores) > max(2 * len(words), min(rows, 500) / 5)
    if are_scores and (strays := [word for word in words if not _CODE.fullmatch(word)]):
        raise InputError(
            f"{place(labels.index(strays[0]))}: the label {strays[0]!r} is no number, but the "
            f"others are. Mend or remove the {sizes[strays[0]]} row(s) that have it."
        )
    alone = [label for label, size in sizes.items() if size == 1 and (words or not has_fractions)]
    if words and rows >= FEWEST_ROWS_TO_JUDGE and 2 * len(alone) > rows:
        problem = (
            f"{place(0)}: {labels[0][:40]!r} is one of {len(sizes):,} classes for {rows:,} rows"
        )
        if is_guess:
            raise InputError(f"{problem}, so no column looks like a label. Name it with --label.")
        logger.warning("%s. Is that the right column?", problem)
    elif alone and rows >= 4 * len(sizes):
        message = "%s: the class %r has only this example. Is it a slip? There are %d such."
        logger.warning(message, place(labels.index(alone[0])), alone[0], len(alone))


def check_not_tags(texts: Sequence[tuple[str, ...]], cells: Sequence[str], place: str) -> None:
    """Raises if the labels' cells hold a tag for each word, and not labels of the whole text."""
    tags = [items_of(cell) or cell.split() for cell in cells[:SAMPLE_ROWS]]
    names, lengths = {name for each in tags for name in each}, [*map(len, tags)]
    is_bio = "O" in names and len(names) > 1 and all(map(_BIO_TAG.fullmatch, names))
    follow_words = lengths == [len(each[0].split()) for each in texts[:SAMPLE_ROWS]]
    repeat = 4 * sum(len({*each}) < len(each) for each in tags) > len(tags) and items_of(cells[0])
    if is_bio or (repeat and len({*lengths}) > 1) or (follow_words and len({*lengths}) > 2):
        raise InputError(
            f"{place}: labels such as {cells[0]:.60} are a tag for each word. That is tagging, "
            "which is not supported: a classifier gives its labels, each once, to a whole text."
        )


def check_texts(texts: Sequence[tuple[str, ...]], place: Callable[[int], str]) -> None:
    """Warns of texts that are blank, or are ids."""
    if blank := [index for index, each in enumerate(texts) if not all(each)]:
        logger.warning("%s: the first of %d blank text(s).", place(blank[0]), len(blank))
    if holds_ids([each[0] for each in texts[:SAMPLE_ROWS]]):
        logger.warning("%s: the texts, such as %r, look like ids.", place(0), texts[0][0])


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


def show(texts: Sequence[str], between: str = " + ") -> str:
    """Returns the texts of an example, or the sides of a pair, as they are shown in the log."""
    return between.join(repr(text[:70]) for text in texts)
