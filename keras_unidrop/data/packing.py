"""Choosing the batch shapes for a corpus, and fitting sentence pairs into rows."""

from typing import NamedTuple

import numpy as np

_SHORTEST_PACKED_ROW = 32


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


def _round_up(length: float) -> int:
    return int(-(-length // 8) * 8)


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
    width = max(*longest, _SHORTEST_PACKED_ROW)
    widths = (max(own, width * n / max(totals)) for own, n in zip(longest, totals, strict=True))
    return _shape(batch_tokens, *map(_round_up, widths))


def padded_shapes(counts: np.ndarray, batch_tokens: int) -> list[Shape]:
    """Returns at most three shapes with one pair a row, narrowest first."""
    longest = np.argwhere(counts).max()
    widths = sorted({_round_up(longest / share) for share in (1, 2, 4)})
    return [_shape(batch_tokens, width, width) for width in widths]


def first_fit(source_lengths: np.ndarray, target_lengths: np.ndarray, shape: Shape) -> np.ndarray:
    """Returns each pair's row: the first with room on both sides, taking long pairs first."""
    size = np.maximum(source_lengths / shape.source_width, target_lengths / shape.target_width)
    source_room = np.full(len(size), shape.source_width, np.int16)
    target_room = np.full(len(size), shape.target_width, np.int16)
    rows = np.empty(len(size), np.int64)
    used = 0
    for pair in np.argsort(-size, kind="stable").tolist():
        source, target = int(source_lengths[pair]), int(target_lengths[pair])
        row = ((source_room[: used + 1] >= source) & (target_room[: used + 1] >= target)).argmax()
        source_room[row] -= source
        target_room[row] -= target
        rows[pair] = row
        used += row == used
    return rows


def fill_rows(side: Side, rows: np.ndarray, width: int) -> np.ndarray:
    """Writes each sentence into its row, after the earlier ones of that row, and pads with 0."""
    token_rows = np.repeat(rows, side.lengths)
    order = np.argsort(token_rows, kind="stable")
    used = np.bincount(token_rows)
    table = np.zeros((len(used), width), "<i4")
    table[np.arange(width) < used[:, None]] = side.ids[order]
    return table
