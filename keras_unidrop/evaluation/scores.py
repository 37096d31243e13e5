"""How well predicted classes or scores agree with the true ones."""

from typing import Any

import numpy as np


def class_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, Any]:
    """Returns `accuracy`, `macro_f1`, `matthews`, and `confusion[true][predicted]`.

    The macro-F1 is a mean over the classes that are true or predicted at least once.
    """
    confusion = np.zeros((classes, classes), np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    rows, columns = confusion.sum(1).astype(float), confusion.sum(0).astype(float)
    right, total = confusion.diagonal(), rows.sum()
    occurs = rows + columns > 0
    variance = (total**2 - rows @ rows) * (total**2 - columns @ columns)
    covariance = right.sum() * total - rows @ columns
    return {
        "accuracy": float(right.sum() / total),
        "macro_f1": float(np.mean(2 * right[occurs] / (rows + columns)[occurs])),
        "matthews": float(covariance / variance**0.5) if variance else 0.0,
        "confusion": confusion.tolist(),
    }


def regression_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Returns `pearson`, `spearman` and `mse`. A constant side has a correlation of 0."""
    truth, predicted = truth.astype(float), predicted.astype(float)
    return {
        "pearson": _correlation(truth, predicted),
        "spearman": _correlation(_ranks(truth), _ranks(predicted)),
        "mse": float(np.mean((truth - predicted) ** 2)),
    }


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[places]
