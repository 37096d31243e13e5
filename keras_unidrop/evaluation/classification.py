"""How well predicted classes or scores agree with the true ones."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn import metrics


def class_scores(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Returns `accuracy`, `macro_f1`, `matthews`, `per_class` and `confusion[true][predicted]`.

    The macro-F1 is a mean over the classes that are true or predicted at least once.
    """
    classes = range(len(labels))
    with warnings.catch_warnings():
        # It doubts test data with one class, or with few examples of each. Both are fine here.
        warnings.simplefilter("ignore", UserWarning)
        return {
            "accuracy": float(metrics.accuracy_score(truth, predicted)),
            "macro_f1": float(metrics.f1_score(truth, predicted, average="macro")),
            "matthews": float(metrics.matthews_corrcoef(truth, predicted)),
            "per_class": _per_class(truth, predicted, labels),
            "confusion": metrics.confusion_matrix(truth, predicted, labels=classes).tolist(),
        }


def multi_label_scores(
    truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]
) -> dict[str, Any]:
    """Returns `micro_f1`, `macro_f1`, `exact_match` and `per_class` for rows of 0s and 1s.

    The macro-F1 is a mean over the labels that are true or predicted at least once.
    """
    truth, predicted = truth.astype(bool), predicted.astype(bool)
    per_class = _per_class(truth, predicted, labels)
    in_use = list(itertools.compress(labels, (truth | predicted).any(axis=0)))
    return {
        "micro_f1": float(metrics.f1_score(truth, predicted, average="micro", zero_division=0)),
        "macro_f1": sum(per_class[name]["f1"] for name in in_use) / max(len(in_use), 1),
        "exact_match": float((truth == predicted).all(axis=1).mean()),
        "per_class": per_class,
    }


def _per_class(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, dict]:
    columns = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(len(labels)), zero_division=0
    )
    return {
        name: {"precision": float(p), "recall": float(r), "f1": float(f1), "support": int(count)}
        for name, p, r, f1, count in zip(labels, *columns, strict=True)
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
