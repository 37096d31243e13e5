"""A classifier's head as a linear model of its frozen features.

Fitted before fine-tuning (Kumar et al., 2022), it starts the run at the frozen encoder's accuracy.
Fitted after it, it replaces a head that has become too sure of its answers.

Functions import the numerical libraries that they use, as the models need only Keras.
"""

import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.layers.linear import BFLOAT16_MATMUL
from keras_unidrop.training import TrainerMixin
from keras_unidrop.training.contract import supports_xla
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.machine import map_on_threads
from keras_unidrop.utils.typing import Tensor

# The inverse strength of the L2 penalty, on centred features whose mean squared norm is 1.
_USUAL_INVERSE_PENALTY = 10.0
_INVERSE_PENALTIES = (100.0, _USUAL_INVERSE_PENALTY, 1.0)  # The slowest fit starts first.
_ABSENT_CLASS_LOGIT = -5.0
_FEWEST_BATCHES_FOR_XLA = 100


class Features(NamedTuple):
    """Each example's features as the head reads them, its labels and its weight."""

    values: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def joined(self, other: "Features") -> "Features":
        return Features(*map(np.concatenate, zip(self, other, strict=True)))


class FeatureReader(TrainerMixin, keras.Model):
    """Gives a classifier's `"outputs"`, which of them are texts', and what its head reads.

    What it reads is trained on, so it multiplies in the precision of the classifier's training.
    """

    def __init__(self, classifier: Any, jit_compile: bool) -> None:
        super().__init__(name="feature_reader")
        self.classifier = classifier
        self.jit_compile = jit_compile
        self.built = True

    def call(self, inputs: Any) -> dict[str, Tensor]:
        inputs = inputs if isinstance(inputs, Mapping) else {"token_ids": inputs}
        is_rounded = self.classifier._uses_bfloat16(self.jit_compile)
        with set_within(BFLOAT16_MATMUL, keras.ops.matmul if is_rounded else None):
            outputs, features, is_token = self.classifier._graph.run(inputs)
        found = {"outputs": outputs, "is_text": keras.ops.sum(is_token, axis=-1)}
        return found if features is None else {**found, "features": features}


def heads(
    model: Any,
    batches: Iterable[Any],
    most_examples: int,
    validation: Iterable[Any] | None,
    learn_validation: bool,
) -> Iterator[list[np.ndarray]]:
    """Yields a head's kernel and bias, and with `learn_validation` those of a second fit."""
    import threadpoolctl

    config = model.get_config()

    def features(given: Iterable[Any]) -> Features:
        found = pooled_features(model, given, most_examples)
        if config["labels"] is not None:
            return found
        return found._replace(labels=(found.labels - config["score_mean"]) / config["score_std"])

    def fitted(examples: Features, *inverse_penalties: float) -> list[list[np.ndarray]]:
        fit = functools.partial(linear_head, examples, config["num_classes"])
        # NumPy and SciPy each have threads that spin while the other's work, which makes a fit on
        # two cores take twice as long as on one. So each fit gets one thread of its own.
        with threadpoolctl.threadpool_limits(1, "blas"), warnings.catch_warnings():
            # A head near the optimum is as good, and one example of a class is fine.
            warnings.simplefilter("ignore", UserWarning)
            return list(map_on_threads(fit, inverse_penalties))

    train = features(batches)
    if validation is None:
        yield from fitted(train, _USUAL_INVERSE_PENALTY)
        return
    valid = features(validation)
    tried = dict(zip(_INVERSE_PENALTIES, fitted(train, *_INVERSE_PENALTIES), strict=True))
    best = min(sorted(tried), key=lambda inverse: _loss(tried[inverse], valid))
    yield tried[best]
    if learn_validation:
        yield from fitted(train.joined(valid), best)


def pooled_features(model: keras.Model, batches: Iterable[Any], most_examples: int) -> Features:
    """Runs the encoder without dropout."""
    may_compile = model.jit_compile if model.compiled else supports_xla(model)
    reader = FeatureReader(model, may_compile and _repays_compiling(batches))
    features, labels, weights = [], [], []
    for batch in batches:
        inputs, answers, given = keras.utils.unpack_x_y_sample_weight(batch)
        found = reader.predict_on_batch(inputs)
        is_text = found["is_text"] > 0
        given = np.ones(is_text.shape) if given is None else np.reshape(given, is_text.shape)
        features.append(found["features"][is_text].astype("float64"))
        labels.append(np.reshape(answers, (*is_text.shape, -1))[is_text])
        weights.append(given[is_text])
        if sum(map(len, labels)) >= most_examples:
            break
    if not labels:
        raise InputError("There are no batches to fit the head on.")
    answers = np.concatenate(labels)
    answers = answers[:, 0] if answers.shape[1] == 1 else answers
    return Features(np.concatenate(features), answers, np.concatenate(weights))


def _repays_compiling(batches: Any) -> bool:
    """Whether it is a dataset of many batches, which all have one shape."""
    if not callable(getattr(batches, "cardinality", None)):
        return False
    shapes = [s.shape for s in keras.tree.flatten(batches.element_spec) if hasattr(s, "shape")]
    has_one_shape = all(shape.is_fully_defined() for shape in shapes)
    return has_one_shape and batches.cardinality() >= _FEWEST_BATCHES_FOR_XLA


def cross_entropies(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns each example's loss. `labels` are classes, or rows of 0s and 1s."""
    from scipy import special

    if labels.ndim == 1:
        return -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels.astype(int)]
    return (np.logaddexp(0, logits) - labels * logits).sum(axis=1)


def _loss(head: list[np.ndarray], examples: Features) -> float:
    kernel, bias = head
    logits = examples.values @ kernel + bias
    if len(bias) == 1:
        return np.square(logits[:, 0] - examples.labels) @ examples.weights
    return cross_entropies(logits, examples.labels) @ examples.weights


def linear_head(
    examples: Features, outputs: int, inverse_penalty: float = _USUAL_INVERSE_PENALTY
) -> list[np.ndarray]:
    """Returns a kernel and a bias: logistic regression's, or for one output ridge regression's.

    Labels that are rows of 0s and 1s get a logistic regression for each column.
    """
    from sklearn import linear_model

    features, labels, weights = examples
    mean = features.mean(axis=0)
    scale = np.sqrt(np.square(features - mean).sum(axis=1).mean()) or 1.0
    standard, weights = (features - mean) / scale, weights / (weights.mean() or 1.0)
    if outputs == 1:
        ridge = linear_model.Ridge(alpha=_USUAL_INVERSE_PENALTY / inverse_penalty)
        ridge.fit(standard, labels, weights)
        head = np.append(ridge.coef_, ridge.intercept_)[:, None]
    elif labels.ndim == 1:
        head = _logistic(Features(standard, labels, weights), outputs, inverse_penalty)
    else:
        both = (_logistic(Features(standard, y, weights), 2, inverse_penalty) for y in labels.T)
        head = np.stack([two[:, 1] - two[:, 0] for two in both], axis=1)
    kernel, bias = head[:-1], head[-1]
    return [kernel / scale, bias - mean @ kernel / scale]


def _logistic(examples: Features, outputs: int, inverse_penalty: float) -> np.ndarray:
    """Returns the kernel, with the bias as its last row."""
    from sklearn import linear_model

    head = np.zeros((examples.values.shape[1] + 1, outputs))
    head[-1] = _ABSENT_CLASS_LOGIT
    classes = np.unique(examples.labels).astype(int)
    if len(classes) == 1:
        head[-1, classes] = 0
        return head
    fitted = linear_model.LogisticRegression(C=inverse_penalty).fit(*examples)
    # For two classes scikit-learn gives one logit, which is the difference of our two.
    share = np.array([-0.5, 0.5]) if len(classes) == 2 else 1.0
    head[:, classes] = np.vstack([fitted.coef_.T, fitted.intercept_]) * share
    return head
