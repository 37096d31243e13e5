"""The dropouts' noise as independent Bernoulli draws, which can be sampled or listed in full."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_unidrop import layers
from keras_unidrop.utils import segments
from keras_unidrop.utils.typing import Tensor


class NoiseSite(NamedTuple):
    """One call of a dropout layer.

    Attributes:
        group: `"feature"`, `"structure"` or `"data"`.
        probabilities: Each draw's probability of being 1.
        change: Maps the draws to the layer's mask minus 1. It is linear in each draw, so
            `change(probabilities)` is its mean.
    """

    group: str
    probabilities: np.ndarray
    change: Callable[[np.ndarray], np.ndarray]


def site_of(layer: Any, inputs: Tensor, *tokens: Tensor) -> NoiseSite:
    """Describes a layer's noise, from the arguments with which it asks for its mask."""
    if isinstance(layer, layers.LayerDrop):
        return NoiseSite("structure", np.array([layer.rate]), lambda draws: -draws[0])
    if isinstance(layer, layers.WordDropout):
        return _words(layer, inputs, *tokens)
    shape = tuple(inputs.shape)
    return NoiseSite(
        "feature",
        np.broadcast_to(layer.rate, np.prod(shape)),
        lambda draws: ((layer.rate - draws) / (1 - layer.rate)).reshape(shape),
    )


def _words(
    layer: layers.WordDropout, inputs: Tensor, token_ids: Tensor, segment_ids: Tensor
) -> NoiseSite:
    if segment_ids is None:
        segment_ids = segments.whole_rows(inputs)
    ordinary, word = map(np.asarray, layer._units(token_ids, segment_ids))
    sentence = np.asarray(segments.sentence_index(segment_ids))
    sentences, own_sentence = np.unique(sentence[ordinary], return_inverse=True)
    words, own_word = np.unique(word[ordinary], return_inverse=True)

    def change(draws: np.ndarray) -> np.ndarray:
        values = np.zeros(ordinary.shape)
        values[ordinary] = -draws[own_sentence] * draws[len(sentences) + own_word]
        return values[..., None]

    probabilities = np.repeat([1 - layer.sequence_keep, layer.token], [len(sentences), len(words)])
    return NoiseSite("data", probabilities, change)


def has_few_outcomes(sites: Sequence[NoiseSite], most: int) -> bool:
    """Whether the sites' draws have no more than `most` outcomes."""
    return sum(len(site.probabilities) for site in sites) <= np.log2(most)


def every_outcome(sites: Sequence[NoiseSite]) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Yields each outcome's probability, and the sites' changes in it."""
    probabilities = np.concatenate([site.probabilities for site in sites])
    ends = np.cumsum([len(site.probabilities) for site in sites])[:-1]
    for outcome in itertools.product((0.0, 1.0), repeat=len(probabilities)):
        draws = np.array(outcome)
        changes = [site.change(own) for site, own in zip(sites, np.split(draws, ends), strict=True)]
        yield float(np.where(draws, probabilities, 1 - probabilities).prod()), changes


def some_outcomes(
    sites: Sequence[NoiseSite], count: int, seed: int
) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Yields random outcomes of equal weight."""
    generator = np.random.default_rng(seed)
    for _ in range(count):
        draws = [
            1.0 * (generator.random(len(site.probabilities)) < site.probabilities) for site in sites
        ]
        yield 1 / count, [site.change(own) for site, own in zip(sites, draws, strict=True)]
