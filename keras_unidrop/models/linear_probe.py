"""Starting a classifier's head from a linear model of its frozen features (Kumar et al., 2022).

A random head sends large, meaningless gradients into a pretrained encoder, which undo some of
what it knows. A fitted one starts fine-tuning at the frozen encoder's accuracy.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_unidrop.errors import InputError

# The inverse strength of the L2 penalty, on centred features whose mean squared norm is 1.
_INVERSE_PENALTY = 10.0
_ABSENT_CLASS_LOGIT = -5.0


def pooled_features(
    model: keras.Model, batches: Iterable[Any], most_examples: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns what the head reads, without dropout, and the labels. Padding rows are left out."""
    pooling = model.get_layer("pooling")
    encoder = keras.Model(model.input, [pooling.output, pooling.input[1]])
    encoder.jit_compile = False  # One pass does not repay compiling each batch shape.
    features, labels = [], []
    for batch in batches:
        inputs, answers, _ = keras.utils.unpack_x_y_sample_weight(batch)
        inputs = dict(inputs) if isinstance(inputs, dict) else {"token_ids": inputs}
        inputs.setdefault("type_ids", 0 * inputs["token_ids"])
        pooled, is_token = encoder.predict_on_batch(inputs)
        is_example = is_token.any(axis=1)
        features.append(pooled[is_example].astype("float64"))
        labels.append(np.reshape(answers, -1)[is_example])
        if sum(map(len, labels)) >= most_examples:
            break
    if not labels:
        raise InputError("There are no batches to fit the head on.")
    return np.concatenate(features), np.concatenate(labels)


def linear_head(features: np.ndarray, labels: np.ndarray, outputs: int) -> list[np.ndarray]:
    """Returns a kernel and a bias: logistic regression's, or for one output ridge regression's."""
    from sklearn import exceptions, linear_model  # It is slow to import.

    mean = features.mean(axis=0)
    scale = np.sqrt(np.square(features - mean).sum(axis=1).mean()) or 1.0
    standard = (features - mean) / scale
    kernel = np.zeros((features.shape[1], outputs))
    bias = np.full(outputs, _ABSENT_CLASS_LOGIT)
    classes = np.unique(labels).astype(int)
    if outputs == 1:
        ridge = linear_model.Ridge(alpha=1.0).fit(standard, labels)
        kernel[:, 0], bias[0] = ridge.coef_, ridge.intercept_
    elif len(classes) == 1:
        bias[classes] = 0
    else:
        with warnings.catch_warnings():
            # It is only a start, so it need not converge, and one example of a class is fine.
            warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
            warnings.simplefilter("ignore", UserWarning)
            fitted = linear_model.LogisticRegression(C=_INVERSE_PENALTY).fit(standard, labels)
        # For two classes scikit-learn gives one logit, which is the difference of our two.
        share = np.array([-0.5, 0.5]) if len(classes) == 2 else 1.0
        kernel[:, classes], bias[classes] = fitted.coef_.T * share, fitted.intercept_ * share
    return [kernel / scale, bias - mean @ kernel / scale]
