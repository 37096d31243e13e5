"""How well predicted classes or scores agree with the true ones, in figures and as a picture."""

import itertools
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics

from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike, atomically

_MOST_CLASSES = 100
_MOST_WITH_COUNTS = 20
_FORMATS = (".png", ".svg", ".pdf")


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


def check_new_picture(path: PathLike) -> Path:
    """Raises unless a picture can be written there with nothing lost."""
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path} must end in one of {', '.join(_FORMATS)}.")
    if path.exists():
        raise InputError(f"{path} exists already. Delete it, or choose another name.")
    return path


def draw_confusion(
    confusion: Sequence[Sequence[int]], labels: Sequence[str], path: PathLike
) -> None:
    """Writes a new picture of `confusion[true][predicted]`, shaded by each row's shares.

    Of more than 100 classes, it shows those with the most errors. A label that no installed font
    can draw is shown as #1, #2, ... by its place in `labels`, with a warning.
    """
    path = check_new_picture(path)
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    errors = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES])
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    names = [labels[i] if len(labels[i]) <= 40 else labels[i][:39] + "…" for i in shown]
    families, missing = _fonts_for("".join(names))
    if keyed := {i: labels[i] for i, name in zip(shown, names, strict=True) if missing & {*name}}:
        names = [f"#{i + 1}" if i in keyed else name for i, name in zip(shown, names, strict=True)]
        warnings.warn(
            f"No installed font has the letters of {len(keyed)} label(s), so {path} shows their "
            f"numbers: {', '.join(f'#{i + 1} {name}' for i, name in keyed.items())}.",
            stacklevel=3,
        )
    is_small = len(names) <= _MOST_WITH_COUNTS
    side = 2 + len(names) * (0.45 if is_small else 0.13) + max(map(_width, names)) / 16
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    # The root makes a few errors visible beside a full diagonal.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1))
    figure.colorbar(image, label="share of the true class", shrink=0.6)
    style: dict[str, Any] = {
        "fontsize": 10 if is_small else 7,
        "parse_math": False,
        "fontfamily": families,
    }
    axes.set_xticks(range(len(names)), names, rotation=90, **style)
    axes.set_yticks(range(len(names)), names, **style)
    for row, column in np.argwhere(counts * is_small):
        colour = "white" if shares[row, column] > 0.3 else "black"
        axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
    with atomically(path) as partial:
        figure.savefig(partial, dpi=120)


def _width(text: str) -> int:
    """A Chinese character is as wide as two Latin letters."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Returns font families that together draw the text, and the characters that none has."""
    families, missing = [], set(text)
    default = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    fonts = font_manager.fontManager.ttflist
    files = {
        font.name: font.fname for font in fonts if (font.style, font.weight) == ("normal", 400)
    }
    files[default.family_name] = str(default.fname)
    for family in (default.family_name, *sorted(files)):
        if "LastResort" in family.replace(" ", ""):
            continue  # It claims every character, and draws a box for each.
        font = font_manager.get_font(files[family])
        if drawn := {letter for letter in missing if font.get_char_index(ord(letter))}:
            families.append(family)
            missing -= drawn
        if not missing:
            break
    return families or [default.family_name], missing
