"""The paper's theory as a tool: what each dropout adds to the expected loss, to second order."""

import functools
import itertools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_unidrop.analysis.penalty import noise_sites
from keras_unidrop.dropout.noise import override_masks
from keras_unidrop.dropout.rates import GROUPS, UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.models.unidrop_model import UniDropModel
from keras_unidrop.training import TokenCrossEntropy, TrainerMixin
from keras_unidrop.utils import checks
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
        model: A `Transformer`, a `TransformerClassifier`, or any compiled model with
            `TrainerMixin` and this package's dropout layers.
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
    sites: list[noise_sites.NoiseSite] = []
    with override_masks(lambda *arguments: sites.append(noise_sites.site_of(*arguments))):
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
        if not isinstance(model, TrainerMixin) or getattr(model, "loss", None) is None:
            raise InputError("`model` must be a compiled model with ud.training.TrainerMixin.")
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

    def penalty(self, sites: Mapping[int, noise_sites.NoiseSite], draws: int, seed: int) -> Penalty:
        listed = [*sites.values()]
        is_exact = noise_sites.has_few_outcomes(listed, draws)
        outcomes = (
            noise_sites.every_outcome(listed)
            if is_exact
            else noise_sites.some_outcomes(listed, draws, seed)
        )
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

        with override_masks(masks):
            return self._loss()
