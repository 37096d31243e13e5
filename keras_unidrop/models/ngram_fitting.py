"""Fits `NgramScores`: a linear SVM on TF-IDF, and how far to trust it against the Transformer.

On a few thousand examples, a Transformer from scratch is behind such a linear model, but makes
other mistakes, so the two together are better than either.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from sklearn import exceptions, svm
from sklearn.feature_extraction.text import CountVectorizer

from keras_unidrop.models.linear_probe import cross_entropies
from keras_unidrop.models.ngram_scores import pair_bucket

_MOST_BUCKETS, _FEWEST_BUCKETS, _MOST_SCORES = 2**15, 2**10, 2**21
_ABSENT_CLASS_MARGIN = -2.0
# The weights of the logits and of the SVM's margins, and an offset, that few validation examples
# leave in place; and how far each is expected to stray from there.
_USUAL_MIX, _MIX_SPREAD = np.array([0.5, 3.0, 0.0]), np.array([0.5, 1.5, 1.0])


class Texts(NamedTuple):
    """Examples: their ids, their classes or rows of 0s and 1s, and their weights."""

    ids: Sequence[np.ndarray]
    labels: np.ndarray
    weights: np.ndarray


def buckets_for(classes: int) -> int:
    """Returns how many rows the pairs get. With many classes they get fewer, for the size."""
    return int(np.clip(_MOST_SCORES // classes, _FEWEST_BUCKETS, _MOST_BUCKETS))


def fit_ngram_scores(
    train: Texts,
    valid: Texts,
    valid_logits: np.ndarray,
    vocabulary: Sequence[str],
    buckets: int,
    learn_validation: bool,
) -> Iterator[list[np.ndarray]]:
    """Yields the weights of an `NgramScores`, and with `learn_validation` those of a second fit."""
    classes = valid_logits.shape[1]
    table, bias = _linear_model(train, vocabulary, buckets, classes)
    margins = _counts(valid.ids, len(vocabulary), buckets) @ table + bias
    of_logits, of_margins, offset = _mix(valid_logits, margins, valid)
    yield [of_margins * table, of_margins * bias + offset, np.array(of_logits)]
    if learn_validation:  # Only now: on examples that it has learnt, the SVM would look flawless.
        both = Texts(
            [*train.ids, *valid.ids],
            np.concatenate([train.labels, valid.labels]),
            np.concatenate([train.weights, valid.weights]),
        )
        table, bias = _linear_model(both, vocabulary, buckets, classes)
        yield [of_margins * table, of_margins * bias + offset, np.array(of_logits)]


def _linear_model(
    texts: Texts, vocabulary: Sequence[str], buckets: int, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the table and the bias that turn `_counts` into the SVM's margins."""
    counts = _counts(texts.ids, len(vocabulary), buckets)
    to_features = _tf_idf_map(counts, vocabulary)
    kernel, bias = _svm(counts @ to_features, texts, classes)
    return to_features @ kernel, bias  # Both maps are linear, so they fold into one.


def _counts(texts: Sequence[np.ndarray], vocabulary_size: int, buckets: int) -> sparse.csr_array:
    """Returns for each text how much of each row of the table the layer adds up."""
    rows = [np.append(i, vocabulary_size + pair_bucket(i[:-1], i[1:], buckets)) for i in texts]
    sizes = [len(row) for row in rows]
    values = np.repeat([len(ids) ** -0.5 for ids in texts], sizes)
    places = np.concatenate(rows).astype("int32"), np.cumsum([0, *sizes], dtype="int32")
    return sparse.csr_array((values, *places), shape=(len(rows), vocabulary_size + buckets))


def _tf_idf_map(counts: sparse.csr_array, vocabulary: Sequence[str]) -> sparse.csr_array:
    """Returns the linear map from `counts` to subwords, pairs, and the subwords' letters.

    The lower-case runs of 2 to 5 letters let "Cards" profit from what was learnt of "card".
    """
    size, rows = len(vocabulary), counts.shape[1]
    runs = CountVectorizer(analyzer="char", ngram_range=(2, 5))
    letters = sparse.csr_array(runs.fit_transform([f"{piece}$" for piece in vocabulary]))
    letters.resize(rows, letters.shape[1])
    own = sparse.csr_array(sparse.identity(rows))
    blocks = []
    for share, block in ((0.5, own[:, :size]), (0.5, own[:, size:]), (1.0, letters)):
        features = counts @ block
        texts_with = np.ravel((features > 0).sum(axis=0))
        idf = np.log((1 + counts.shape[0]) / (1 + texts_with)) + 1
        mean_square = (features.power(2) @ idf**2).mean()
        blocks.append(block * (idf * (share / mean_square) ** 0.5)[None, :])
    return sparse.csr_array(sparse.hstack(blocks))


def _svm(features: sparse.csr_array, train: Texts, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel and the bias of one SVM for each class against the others."""
    kernel, bias = np.zeros((features.shape[1], classes)), np.full(classes, _ABSENT_CLASS_MARGIN)
    features = sparse.csr_matrix(features)  # This narrows the indices to what liblinear takes.
    weights = train.weights / train.weights.mean()
    for index in range(classes):
        has_it = train.labels == index if train.labels.ndim == 1 else train.labels[:, index] > 0
        if len(set(has_it[weights > 0])) == 1:
            bias[index] *= -1 if has_it[weights > 0].all() else 1
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
            fitted = svm.LinearSVC(C=0.5, tol=0.01, dual=True, random_state=0)
            fitted.fit(features, has_it, weights)
        kernel[:, index], bias[index] = fitted.coef_[0], fitted.intercept_[0]
    return kernel, bias


def _mix(logits: np.ndarray, margins: np.ndarray, valid: Texts) -> np.ndarray:
    """Returns the two weights and the offset with the lowest validation loss."""
    weights = valid.weights / (valid.weights.mean() or 1.0)

    def loss(mix: np.ndarray) -> float:
        losses = cross_entropies(mix[0] * logits + mix[1] * margins + mix[2], valid.labels)
        return losses @ weights + np.square((mix - _USUAL_MIX) / _MIX_SPREAD).sum() / 2

    return optimize.minimize(loss, _USUAL_MIX, bounds=[(0, None), (0, None), (None, None)]).x
