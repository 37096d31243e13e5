"""From which probability on a multi-label classifier gives a label."""

import numpy as np

# With fewer positive examples, a threshold of the label's own would mostly fit their noise.
_FEWEST_POSITIVES = 100


def best_thresholds(truth: np.ndarray, probabilities: np.ndarray) -> list[float]:
    """Returns a threshold for each column of two `(examples, labels)` arrays.

    A frequent label gets the one with its best F1. The others share the one with the best F1 over
    all of them.
    """
    is_frequent = truth.sum(axis=0) >= _FEWEST_POSITIVES
    shared = _best(truth[:, ~is_frequent].ravel(), probabilities[:, ~is_frequent].ravel())
    return [
        _best(truth[:, column], probabilities[:, column]) if has_own else shared
        for column, has_own in enumerate(is_frequent)
    ]


def _best(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Returns the midpoint between the last probability to accept and the next lower one."""
    if not truth.any():
        return 0.5
    values, places = np.unique(probabilities.astype(float), return_inverse=True)
    # What is accepted if the threshold lies just below each of the values.
    right, accepted = (np.bincount(places, w)[::-1].cumsum()[::-1] for w in (truth, None))
    best = int(np.argmax(right / (accepted + truth.sum())))
    return float(values[best] + (values[best - 1] if best else 0)) / 2
