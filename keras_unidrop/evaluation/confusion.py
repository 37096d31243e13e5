"""The confusion matrix as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike, atomically

_MOST_CLASSES = 100
_MOST_WITH_COUNTS = 20
_FORMATS = (".png", ".svg", ".pdf")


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

    Of more than 100 classes, it shows those with the most errors.
    """
    path = check_new_picture(path)
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    errors = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES])
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    names = [labels[i] if len(labels[i]) <= 40 else labels[i][:39] + "…" for i in shown]
    is_small = len(names) <= _MOST_WITH_COUNTS
    side = 2 + len(names) * (0.45 if is_small else 0.13) + max(map(len, names)) / 16
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    # The root makes a few errors visible beside a full diagonal.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1))
    figure.colorbar(image, label="share of the true class", shrink=0.6)
    style: dict[str, Any] = {"fontsize": 10 if is_small else 7, "parse_math": False}
    axes.set_xticks(range(len(names)), names, rotation=90, **style)
    axes.set_yticks(range(len(names)), names, **style)
    for row, column in np.argwhere(counts * is_small):
        colour = "white" if shares[row, column] > 0.3 else "black"
        axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
    with atomically(path) as partial:
        figure.savefig(partial, dpi=120)
