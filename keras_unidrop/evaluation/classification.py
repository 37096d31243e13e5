"""How well predicted classes or scores agree with the true ones."""

import warnings
from typing import Any

import numpy as np
from scipy import stats
from sklearn import metrics


def class_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, Any]:
    """Returns `accuracy`, `macro_f1`, `matthews`, and `confusion[true][predicted]`.

    The macro-F1 is a mean over the classes that are true or predicted at least once.
    """
    with warnings.catch_warnings():
        # It doubts test data with one class, or with few examples of each. Both are fine here.
        warnings.simplefilter("ignore", UserWarning)
        return {
            "accuracy": float(metrics.accuracy_score(truth, predicted)),
            "macro_f1": float(metrics.f1_score(truth, predicted, average="macro")),
            "matthews": float(metrics.matthews_corrcoef(truth, predicted)),
            "confusion": metrics.confusion_matrix(truth, predicted, labels=range(classes)).tolist(),
        }


def regression_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Returns `pearson`, `spearman` and `mse`. A constant side has a correlation of 0."""
    truth, predicted = truth.astype(float), predicted.astype(float)
    both_vary = np.ptp(truth) and np.ptp(predicted)
    return {
        "pearson": float(stats.pearsonr(truth, predicted).statistic) if both_vary else 0.0,
        "spearman": float(stats.spearmanr(truth, predicted).statistic) if both_vary else 0.0,
        "mse": float(metrics.mean_squared_error(truth, predicted)),
    }
