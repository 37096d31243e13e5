"""The dropouts' noise as independent coins, so that it can be drawn, listed and averaged."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_unidrop import layers
from keras_unidrop.layers import segments
from keras_unidrop.layers.replica import Tensor


class Site(NamedTuple):
    """One call of a dropout layer.

    Attributes:
        group: `"feature"`, `"structure"` or `"data"`.
        chances: Each coin's probability of coming up 1.
        change: Maps the coins to the layer's factors less 1. It is linear in each coin, so
            `change(chances)` is its mean.
    """

    group: str
    chances: np.ndarray
    change: Callable[[np.ndarray], np.ndarray]


def site_of(layer: Any, inputs: Tensor, *tokens: Tensor) -> Site:
    """Describes a layer's noise, from the arguments with which it asks for its gate."""
    if isinstance(layer, layers.LayerDrop):
        return Site("structure", np.array([layer.rate]), lambda coins: -coins[0])
    if isinstance(layer, layers.WordDropout):
        return _words(layer, inputs, *tokens)
    shape = tuple(inputs.shape)
    return Site(
        "feature",
        np.broadcast_to(layer.rate, np.prod(shape)),
        lambda coins: ((layer.rate - coins) / (1 - layer.rate)).reshape(shape),
    )


def _words(
    layer: layers.WordDropout, inputs: Tensor, token_ids: Tensor, segment_ids: Tensor
) -> Site:
    if segment_ids is None:
        segment_ids = segments.whole_rows(inputs)
    ordinary, word = map(np.asarray, layer._units(token_ids, segment_ids))
    sentence = np.asarray(segments.sentence_index(segment_ids))
    sentences, own_sentence = np.unique(sentence[ordinary], return_inverse=True)
    words, own_word = np.unique(word[ordinary], return_inverse=True)

    def change(coins: np.ndarray) -> np.ndarray:
        values = np.zeros(ordinary.shape)
        values[ordinary] = -coins[own_sentence] * coins[len(sentences) + own_word]
        return values[..., None]

    chances = np.repeat([1 - layer.sequence_keep, layer.token], [len(sentences), len(words)])
    return Site("data", chances, change)


def can_list(sites: Sequence[Site], most: int) -> bool:
    """Whether the sites' coins have no more than `most` outcomes."""
    return sum(len(site.chances) for site in sites) <= np.log2(most)


def every_outcome(sites: Sequence[Site]) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Yields each outcome's probability, and the sites' changes in it."""
    chances = np.concatenate([site.chances for site in sites])
    ends = np.cumsum([len(site.chances) for site in sites])[:-1]
    for outcome in itertools.product((0.0, 1.0), repeat=len(chances)):
        coins = np.array(outcome)
        changes = [site.change(own) for site, own in zip(sites, np.split(coins, ends), strict=True)]
        yield float(np.where(coins, chances, 1 - chances).prod()), changes


def some_outcomes(
    sites: Sequence[Site], count: int, seed: int
) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Yields random outcomes of equal weight."""
    generator = np.random.default_rng(seed)
    for _ in range(count):
        coins = [1.0 * (generator.random(len(site.chances)) < site.chances) for site in sites]
        yield 1 / count, [site.change(own) for site, own in zip(sites, coins, strict=True)]
