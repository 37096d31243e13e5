"""The paper's theory as a tool: what each dropout adds to the expected loss, to second order.

The noise is taken as independent Bernoulli draws, which can be sampled or listed in full.
"""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_unidrop import layers
from keras_unidrop.dropout.layer_drop import RandomSkip
from keras_unidrop.dropout.noise import MASK_SOURCE
from keras_unidrop.dropout.rates import GROUPS, UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.models.unidrop_model import UniDropModel
from keras_unidrop.patching.hooks import hooks_on
from keras_unidrop.training import TokenCrossEntropy, TrainerMixin
from keras_unidrop.utils import checks, segments
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.typing import Tensor

Changes = Mapping[int, np.ndarray]  # By the place of a dropout's call among all such calls.


class Penalty(NamedTuple):
    """What one kind of dropout adds to a batch's loss.

    Attributes:
        estimate: The second-order expansion of E[L] − L.
        measured: E[L] − L itself, under the same noise.
        error: The standard error of `measured`, and 0 where all outcomes were summed.
    """

    estimate: float
    measured: float
    error: float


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


def penalties(
    model: keras.Model,
    batch: tuple,
    *,
    unidrop: UniDropConfig | None = None,
    amplitude: float = 1.0,
    draws: int = 64,
    seed: int = 0,
) -> dict[str, Penalty]:
    """Returns the penalties of `"feature"`, `"structure"` and `"data"` dropout, each on its own.

    The model is left as it is. Data dropout is taken in its `blank` form, and the residual
    dropout of this package's models is left out.

    Args:
        model: A `Transformer`, a `TransformerClassifier`, a compiled model after `apply`, or
            one with `TrainerMixin` and this package's dropout layers.
        batch: `(inputs, labels)`, without data dropout.
        unidrop: Other rates than the model's, for a `Transformer` or `TransformerClassifier`.
        amplitude: Scales the noise. At 1 a drop is whole. The estimate's error shrinks with its
            third power.
        draws: How many outcomes of the noise to average. Where there are no more, all are summed.
        seed: Decides the draws.

    Example:

    ```python
    model = ud.models.Transformer.from_preset("mini", vocabulary_size=100)
    inputs = {"source": keras.ops.array([[7, 8, 3]]), "target": keras.ops.array([[2, 9]])}
    ud.analysis.penalties(model, (inputs, keras.ops.array([[9, 3]])), draws=4)["feature"]
    ```
    """
    amplitude = checks.check_number("amplitude", amplitude)
    draws = checks.check_integer("draws", draws, minimum=2)
    seed = checks.check_integer("seed", seed, minimum=0)
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise InputError("`batch` must be (inputs, labels), such as next(iter(dataset)) gives.")
    inputs, labels = keras.tree.map_structure(ops.convert_to_tensor, tuple(batch))
    loss = functools.partial(_loss, _subject(model, unidrop), inputs, labels)
    sites: list[NoiseSite] = []
    with set_within(MASK_SOURCE, lambda *arguments: sites.append(_site_of(*arguments))):
        clean = float(loss())
    found = {}
    for group in GROUPS:
        own = {place: site for place, site in enumerate(sites) if site.group == group}
        expansion = _Expansion(loss, clean, amplitude)
        found[group] = expansion.penalty(own, draws, seed) if own else Penalty(0.0, 0.0, 0.0)
    return found


def _subject(model: Any, unidrop: UniDropConfig | None) -> Any:
    """Returns the model to run: for one of ours, a copy with just the dropouts in question."""
    if not isinstance(model, UniDropModel):
        is_fit = isinstance(model, TrainerMixin) or hooks_on(model)
        if not is_fit or getattr(model, "loss", None) is None:
            raise InputError(
                "`model` must be a compiled model with ud.training.TrainerMixin, or after ud.apply."
            )
        if unidrop is not None:
            raise InputError("`unidrop` is for a Transformer or a TransformerClassifier.")
        return model
    rates = model.unidrop if unidrop is None else as_config(unidrop)
    config = model.get_config()
    knows_words = config["word_start_ids"] is not None
    if rates.head or rates.masked_heads:
        warnings.warn("The structure penalty leaves DropHead and HeadMask out.", stacklevel=3)
    if rates.whole_words and not knows_words:
        warnings.warn("The model has no `word_start_ids`, so subwords are dropped.", stacklevel=3)
    rates = rates.replace(
        residual=0.0, data_mode="blank", whole_words=rates.whole_words and knows_words
    )
    dtype = "float64" if model.compute_dtype == "float64" else "float32"
    copy = type(model).from_config({**config, "unidrop": rates, "dtype": dtype})
    copy.set_weights(model.get_weights())
    copy.compile(loss=getattr(model, "loss", None) or "auto")
    return copy


def _loss(model: Any, inputs: Any, labels: Tensor) -> Tensor:
    outputs = model(inputs, training=False)
    if not isinstance(model.loss, TokenCrossEntropy):
        return model.compute_loss(inputs, labels, outputs, training=False)
    # The training loss has a hand-written gradient, which has no derivative of its own.
    picked = ops.take_along_axis(ops.log_softmax(outputs), labels[..., None], axis=-1)[..., 0]
    counted = ops.cast(model.label_mask(labels, outputs), picked.dtype)
    return -ops.sum(picked * counted) / ops.sum(counted)


class _Expansion:
    """The loss along a change ξ of the dropouts' masks, from 1 to 1 + ξ."""

    def __init__(self, loss: Callable[[], Tensor], clean: float, amplitude: float) -> None:
        self._loss = loss
        self._clean = clean
        self._amplitude = amplitude

    def penalty(self, sites: Mapping[int, NoiseSite], draws: int, seed: int) -> Penalty:
        listed = [*sites.values()]
        is_exact = _has_few_outcomes(listed, draws)
        outcomes = _every_outcome(listed) if is_exact else _some_outcomes(listed, draws, seed)
        rows = []
        for weight, changes in outcomes:
            placed = dict(zip(sites, changes, strict=True))
            slope, curvature = self._derivatives(placed)
            rest = float(self._at(placed, tf.ones((), "float64"))) - self._clean - slope
            rows.append((weight, curvature / 2, rest))
        weights, second_order, rests = np.array(rows).T
        # The first-order term is most of each draw's spread, and its mean needs no draws.
        first_order, _ = self._derivatives({n: s.change(s.probabilities) for n, s in sites.items()})
        return Penalty(
            float(first_order + weights @ second_order),
            float(first_order + weights @ rests),
            0.0 if is_exact else float(rests.std(ddof=1) / draws**0.5),
        )

    def _derivatives(self, changes: Changes) -> tuple[float, float]:
        """Returns gᵀξ, and ξᵀHξ from a Hessian-vector product."""
        share = tf.zeros((), "float64")
        with tf.GradientTape(watch_accessed_variables=False) as outer:
            outer.watch(share)
            with tf.GradientTape(watch_accessed_variables=False) as inner:
                inner.watch(share)
                loss = self._at(changes, share)
            slope = inner.gradient(loss, share, unconnected_gradients="zero")
        return float(slope), float(outer.gradient(slope, share, unconnected_gradients="zero"))

    def _at(self, changes: Changes, share: Tensor) -> Tensor:
        calls = itertools.count()

        def masks(layer: keras.layers.Layer, inputs: Tensor, *_: Tensor) -> Tensor | None:
            change = changes.get(next(calls))
            if change is None:
                return None
            return tf.cast(1 + share * (self._amplitude * change), inputs.dtype)

        with set_within(MASK_SOURCE, masks):
            return self._loss()


def _site_of(layer: Any, inputs: Tensor, *tokens: Tensor) -> NoiseSite:
    """Describes a layer's noise, from the arguments with which it asks for its mask."""
    if isinstance(layer, RandomSkip):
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
    ordinary, word = map(np.asarray, layer.units(token_ids, segment_ids))
    sentence = np.asarray(segments.sentence_index(segment_ids))
    sentences, own_sentence = np.unique(sentence[ordinary], return_inverse=True)
    words, own_word = np.unique(word[ordinary], return_inverse=True)

    def change(draws: np.ndarray) -> np.ndarray:
        values = np.zeros(ordinary.shape)
        values[ordinary] = -draws[own_sentence] * draws[len(sentences) + own_word]
        return values[..., None]

    probabilities = np.repeat([1 - layer.sequence_keep, layer.token], [len(sentences), len(words)])
    return NoiseSite("data", probabilities, change)


def _has_few_outcomes(sites: Sequence[NoiseSite], most: int) -> bool:
    """Whether the sites' draws have no more than `most` outcomes."""
    return sum(len(site.probabilities) for site in sites) <= np.log2(most)


def _every_outcome(sites: Sequence[NoiseSite]) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Yields each outcome's probability, and the sites' changes in it."""
    probabilities = np.concatenate([site.probabilities for site in sites])
    ends = np.cumsum([len(site.probabilities) for site in sites])[:-1]
    for outcome in itertools.product((0.0, 1.0), repeat=len(probabilities)):
        draws = np.array(outcome)
        changes = [site.change(own) for site, own in zip(sites, np.split(draws, ends), strict=True)]
        yield float(np.where(draws, probabilities, 1 - probabilities).prod()), changes


def _some_outcomes(
    sites: Sequence[NoiseSite], count: int, seed: int
) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Yields random outcomes of equal weight."""
    generator = np.random.default_rng(seed)
    for _ in range(count):
        draws = [
            1.0 * (generator.random(len(site.probabilities)) < site.probabilities) for site in sites
        ]
        yield 1 / count, [site.change(own) for site, own in zip(sites, draws, strict=True)]
