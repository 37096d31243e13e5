"""The pool: a sample of unlabelled or monolingual texts, from a source of any size."""

import heapq
import itertools
import logging
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import tensorflow as tf

from keras_unidrop.data.holdout import fingerprints, text_key
from keras_unidrop.data.pair_chunks import without_autotuning
from keras_unidrop.data.readers.tables import cell_text
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Texts = tuple[str, ...]  # One text, or a pair.

FEWEST_TEXTS = 10
_MOST_CHARACTERS = 500_000_000
_CHUNK = 4096


def texts_in_memory(given: Any, name: str, pairs: bool) -> Iterator[Texts]:
    """Yields the items of a list, an array, a column or a dataset. A missing value is blank."""
    if isinstance(given, tf.data.Dataset):
        if given.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise InputError(f"`{name}` repeats without end. Pass the dataset before `repeat`.")
        given = without_autotuning(given).as_numpy_iterator()
    for index, item in enumerate(given):
        is_single = isinstance(item, str | bytes) or not isinstance(item, Iterable)
        cells = [item] if is_single else [*item]
        has_other = any(cell_text(c) for c in cells if not isinstance(c, str | bytes))
        if has_other or len(cells) != 1 + pairs:
            wanted = "pairs of texts" if pairs else "texts"
            raise InputError(f"`{name}` must hold {wanted}, but item {index} is {item!r:.80}.")
        yield tuple(map(cell_text, cells))


def sample_pool(
    rows: Iterable[Texts], most: int, name: str, known: set[int], held_out: Collection[str] = ()
) -> list[Texts]:
    """Returns up to `most` different rows, and holds no more than that in memory.

    It keeps those with the smallest hashes, so the order of the rows does not matter.

    Args:
        rows: All of the texts. Rows with a blank one are left out.
        most: The sample's size, unless the texts are so long that they would fill the memory.
        name: What messages call the texts.
        known: The fingerprints of rows to leave out.
        held_out: The `text_key`s of texts that no row may have.
    """
    kept: dict[int, Texts] = {}
    largest_first: list[tuple[int, int]] = []  # A heap of the negated hashes, with the lengths.
    ceiling = math.inf  # The smallest hash that found no room.
    count = left = characters = 0
    usable = filter(all, rows)
    while chunk := [*itertools.islice(usable, _CHUNK)]:
        keys = [sorted(map(text_key, texts)) for texts in chunk]
        count += len(chunk)
        hashes = fingerprints(map("\n".join, keys)).tolist()
        for number, key, texts in zip(hashes, keys, chunk, strict=True):
            if number in known or any(text in held_out for text in key):
                left += 1
            elif number in kept:
                kept[number] = min(kept[number], texts)
            elif number < ceiling:
                kept[number] = texts
                heapq.heappush(largest_first, (-number, length := sum(map(len, key))))
                characters += length
                while len(kept) > most or characters > _MOST_CHARACTERS:
                    negated, length = heapq.heappop(largest_first)
                    ceiling, characters = -negated, characters - length
                    del kept[-negated]
    left_out = f"{left:,} of them are in the training or the validation data"
    if len(kept) < min(FEWEST_TEXTS, most):
        raise InputError(
            f"`{name}` has {count:,} text(s), and {left_out}. That leaves fewer than "
            f"{FEWEST_TEXTS} different ones to learn from."
        )
    logger.info(
        "Using %s of the %s texts of `%s`: %s.",
        *(f"{n:,}" for n in (len(kept), count)),
        name,
        left_out,
    )
    return [kept[number] for number in sorted(kept)]
