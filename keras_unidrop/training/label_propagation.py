"""Label propagation: a text's label is corrected by those of the texts that are most like it.

With few labelled examples, a classifier's boundaries cut through clusters of similar texts, and
this moves them into the gaps. The method is Iscen et al.'s (2019), but starts from the
classifier's own answers.
"""

import numpy as np

_MOST_NEIGHBOURS, _TEXTS_PER_NEIGHBOUR = 10, 4
_NEIGHBOURS_SHARE = 0.9  # Of a text's label. The rest is the classifier's own answer.
_ITERATIONS = 30
_LARGEST_GRAPH = 12_000  # Finding the neighbours takes time by its square.


def propagated(features: np.ndarray, probabilities: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    """Returns each text's probabilities, averaged with those of its neighbours and theirs.

    Args:
        features: `(texts, width)`, as the classifier's head reads them.
        probabilities: `(texts, classes)`.
        is_true: Which rows are known labels. Those stay as they are.
    """
    result = np.array(probabilities, "float64")
    graphs = -(-len(result) // _LARGEST_GRAPH)
    for start in range(graphs):
        rows = slice(start, None, graphs)
        result[rows] = _in_one_graph(features[rows], result[rows], is_true[rows])
    return result


def _in_one_graph(features: np.ndarray, own: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    from sklearn import neighbors, preprocessing  # It is slow to import.

    # A text with more neighbours than its class has texts would get another class's label.
    count = min(_MOST_NEIGHBOURS, len(own) // (own.shape[1] * _TEXTS_PER_NEIGHBOUR))
    if count < 2:
        return own
    graph = neighbors.kneighbors_graph(
        _spread_out(features), count, mode="distance", metric="cosine"
    )
    graph.data = np.maximum(1 - graph.data, 1e-3) ** 3
    graph = preprocessing.normalize(graph + graph.T, "l1")
    labels = own
    for _ in range(_ITERATIONS):
        mixed = _NEIGHBOURS_SHARE * (graph @ labels) + (1 - _NEIGHBOURS_SHARE) * own
        labels = np.where(is_true[:, None], own, mixed)
    return np.where(is_true[:, None], own, _with_totals(labels, own.sum(0)))


def _spread_out(features: np.ndarray) -> np.ndarray:
    """Shrinks the strongest directions, which after fine-tuning only repeat the head's answer."""
    centred = features.astype("float64") - features.mean(0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    scales = (np.maximum(variances, 0) + 0.1 * variances.mean() + 1e-30) ** -0.25
    return (centred @ directions * scales).astype("float32")


def _with_totals(labels: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Gives each class back the share that the classifier gave it, or large ones would spread."""
    for _ in range(_ITERATIONS):
        labels = labels * (totals / np.maximum(labels.sum(0), 1e-30))
        labels /= labels.sum(1, keepdims=True)
    return labels
