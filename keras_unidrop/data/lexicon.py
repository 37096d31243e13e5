"""Which words translate each other, judged by the pairs that they share."""

import re
from collections.abc import Iterable

import numpy as np

WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")

_MOST_MEETINGS = 2_000_000  # Of a source word and a target word. It bounds the time and memory.
_LONGEST_SENTENCE = 40  # Words.
_FEWEST_PAIRS = 3
_LOWEST_DICE = 0.35


def learn_lexicon(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Returns the source and target words that are each other's best match, by Dice's coefficient.

    Between words that always come together, their places in the sentence decide.
    """
    numbers: tuple[dict[str, int], ...] = {}, {}
    ids: tuple[list[int], ...] = [], []
    lengths, meetings = [], 0
    for pair in pairs:
        sides = [dict.fromkeys(WORD.findall(side)) for side in pair]
        if all(0 < len(words) <= _LONGEST_SENTENCE for words in sides):
            for words, own, found in zip(sides, numbers, ids, strict=True):
                found += [own.setdefault(word, len(own)) for word in words]
            lengths.append([len(words) for words in sides])
            if (meetings := meetings + len(sides[0]) * len(sides[1])) > _MOST_MEETINGS:
                break
    if not lengths:
        return {}
    sources, targets, distances = _meetings(*map(np.array, ids), *np.array(lengths).T)
    keys, which, counts = np.unique(
        sources * len(numbers[1]) + targets, return_inverse=True, return_counts=True
    )
    sources, targets = np.divmod(keys, len(numbers[1]))
    dice = 2 * counts / (np.bincount(ids[0])[sources] + np.bincount(ids[1])[targets])
    scores = dice * (1 - np.bincount(which, distances) / counts / 4)
    chosen = np.flatnonzero((counts >= _FEWEST_PAIRS) & (dice >= _LOWEST_DICE))
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")]
    best = [chosen[np.unique(side[chosen], return_index=True)[1]] for side in (sources, targets)]
    mutual = np.intersect1d(best[0], best[1])
    source_words, target_words = map(list, numbers)
    return {source_words[sources[i]]: target_words[targets[i]] for i in mutual}


def _meetings(
    sources: np.ndarray, targets: np.ndarray, source_lengths: np.ndarray, target_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each source word with each word of its target, and how far apart they stand."""
    sizes = source_lengths * target_lengths
    rows = np.repeat(np.arange(len(sizes)), sizes)
    left, right = np.divmod(
        np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows], target_lengths[rows]
    )
    return (
        sources[(source_lengths.cumsum() - source_lengths)[rows] + left],
        targets[(target_lengths.cumsum() - target_lengths)[rows] + right],
        abs((left + 0.5) / source_lengths[rows] - (right + 0.5) / target_lengths[rows]),
    )
