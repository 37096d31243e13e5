"""The confusion matrix as a picture."""

import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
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
