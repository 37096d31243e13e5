"""Choosing the batch shapes for a corpus, and fitting sentence pairs or texts into rows."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

_SHORTEST_PACKED_ROW = 32
_PATTERNS_BETWEEN_SURVEYS = 8
# Compiling for one more shape takes about as long as so many positions do over a few epochs.
_POSITIONS_A_SHAPE_COSTS = 10_000
# Rows of a classifier's texts come out even from this many a row on. Attention costs the square of
# a row's length, so in a longer row it would cost more than the padding does.
_FEWEST_TEXTS_IN_A_ROW, _LONGEST_ROW_OF_TEXTS = 4, 256


class Side(NamedTuple):
    """One language's side of many pairs: all ids end to end, and each sentence's length."""

    ids: np.ndarray
    lengths: np.ndarray

    def select(self, chosen: np.ndarray) -> "Side":
        """Returns the sentences for which `chosen` is true."""
        return Side(self.ids[np.repeat(chosen, self.lengths)], self.lengths[chosen])


class Shape(NamedTuple):
    """A batch's static shape."""

    rows: int
    source_width: int
    target_width: int


def _round_up(length: float, multiple: int = 8) -> int:
    return int(-(-length // multiple) * multiple)


def _shape(batch_tokens: int, source_width: int, target_width: int) -> Shape:
    rows = max(1, batch_tokens // max(source_width, target_width))
    return Shape(rows, source_width, target_width)


def packed_shape(counts: np.ndarray, batch_tokens: int) -> Shape:
    """Returns rows that hold the longest pair, and that both languages fill equally well.

    `counts[s, t]` is the number of pairs with these two lengths.
    """
    sides = counts.sum(axis=1), counts.sum(axis=0)
    longest = [np.flatnonzero(side)[-1] for side in sides]
    totals = [side @ np.arange(len(side)) for side in sides]
    shares = [total / max(totals) for total in totals]
    width = _round_up(max(*longest, _SHORTEST_PACKED_ROW))
    widths = (max(own, round(width * share)) for own, share in zip(longest, shares, strict=True))
    return _shape(batch_tokens, *(_round_up(own, 4) for own in widths))


def padded_shapes(counts: np.ndarray, batch_tokens: int) -> list[Shape]:
    """Returns at most three shapes with one pair a row, narrowest first."""
    longest = np.argwhere(counts).max()
    widths = sorted({_round_up(longest / share) for share in (1, 2, 4)})
    return [_shape(batch_tokens, width, width) for width in widths]


def bucket_widths(lengths: np.ndarray, rows: int) -> list[int]:
    """Returns the at most three widths with which batches of one text a row hold least padding."""
    widths, counts = np.unique(-(-lengths // 4) * 4, return_counts=True)
    totals = np.cumsum(counts)

    def cost(chosen: tuple[int, ...]) -> float:
        batches = -(-np.diff(totals[list(chosen)], prepend=0) // rows)
        return batches @ widths[list(chosen)] * rows + _POSITIONS_A_SHAPE_COSTS * len(chosen)

    last = len(widths) - 1
    narrower = range(0, last, 1 + last // 64)
    choices = [(*some, last) for n in range(3) for some in itertools.combinations(narrower, n)]
    return widths[list(min(choices, key=cost))].tolist()


def rows_in_packed_batch(lengths: np.ndarray, batch_size: int) -> int:
    """Returns how many rows to pack a batch of texts into, or 0 if packing them would not pay."""
    width = max(lengths.max(), _FEWEST_TEXTS_IN_A_ROW * lengths.mean(), _SHORTEST_PACKED_ROW)
    rows = int(batch_size * lengths.mean() / width) if width <= _LONGEST_ROW_OF_TEXTS else 0
    return rows - rows % 2 or rows  # Two replicas can share an even number.


def even_rows(lengths: np.ndarray, rows: int) -> np.ndarray:
    """Returns each text's row. The longest go first, each into the row that is emptiest."""
    order = np.argsort(-lengths, kind="stable")
    emptiest_first, chosen = [(0, row) for row in range(rows)], []
    for length in lengths[order].tolist():
        used, row = emptiest_first[0]
        heapq.heapreplace(emptiest_first, (used + length, row))
        chosen.append(row)
    return np.array(chosen)[np.argsort(order)]


def assign_rows(source_lengths: np.ndarray, target_lengths: np.ndarray, shape: Shape) -> np.ndarray:
    """Returns each pair's row, so that the rows are nearly full on both sides."""
    keys = source_lengths * (shape.target_width + 1) + target_lengths
    keys, kind_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    stock = _Stock(*np.divmod(keys, shape.target_width + 1), counts, shape)
    kinds, rows = [], []
    used = 0
    while counts.any():
        pattern, copies = stock.take_rows()
        kinds.append(np.tile(pattern, copies))
        rows.append(np.repeat(np.arange(used, used + copies), len(pattern)))
        used += copies
    result = np.empty(len(kind_of), np.int64)
    by_kind = np.concatenate(rows)[np.argsort(np.concatenate(kinds), kind="stable")]
    result[np.argsort(kind_of, kind="stable")] = by_kind
    return result


class _Stock:
    """The pairs that have no row yet, counted by kind: their two lengths.

    A row starts with the longest pair. Each further one is chosen for how full it and the best
    one after it would make the row. Without that look-ahead, 5% of the positions stay empty.
    """

    def __init__(
        self, sources: np.ndarray, targets: np.ndarray, counts: np.ndarray, shape: Shape
    ) -> None:
        self._sources, self._targets, self._counts = sources, targets, counts
        self._shape = shape
        self._sizes = sources / shape.source_width + targets / shape.target_width
        self._patterns = 0

    def take_rows(self) -> tuple[list[int], int]:
        """Takes out the kinds for one row, as many times as the second result says."""
        if self._patterns % _PATTERNS_BETWEEN_SURVEYS == 0:
            self._survey()
        self._patterns += 1
        counts = self._counts
        source_room, target_room = self._shape[1:]
        pattern: list[int] = []
        fitting = np.flatnonzero(counts)
        while len(fitting):
            scores = self._scores[fitting]
            if pattern:
                left = source_room - self._sources[fitting], target_room - self._targets[fitting]
                scores = scores + self._largest_that_fits[left]
            kind = fitting[scores.argmax()]
            pattern.append(kind)
            counts[kind] -= 1
            source_room -= self._sources[kind]
            target_room -= self._targets[kind]
            fits = (self._sources[fitting] <= source_room) & (self._targets[fitting] <= target_room)
            fitting = fitting[fits & (counts[fitting] > 0)]
        # Repeating a good row saves time. Half of each kind stays, to complete other rows.
        more = min(counts[kind] // (2 * pattern.count(kind)) for kind in pattern)
        np.subtract.at(counts, pattern, more)
        return pattern, 1 + more

    def _survey(self) -> None:
        sizes = np.zeros(np.add(self._shape[1:], 1))
        sizes[self._sources, self._targets] = self._sizes * (self._counts > 0)
        self._largest_that_fits = np.maximum.accumulate(np.maximum.accumulate(sizes, 0), 1)
        # Between equally good choices, the long and the common go first.
        self._scores = 1.05 * self._sizes + 0.003 * np.log1p(self._counts)


def fill_rows(side: Side, rows: np.ndarray, width: int, padding: int = 0) -> np.ndarray:
    """Writes each sentence into its row, after the earlier ones of that row, and pads."""
    order = np.argsort(rows, kind="stable")
    lengths, starts = side.lengths[order], (np.cumsum(side.lengths) - side.lengths)[order]
    places = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    used = np.bincount(rows, side.lengths)
    table = np.full((len(used), width), padding, "<i4")
    table[np.arange(width) < used[:, None]] = side.ids[places]
    return table
