"""Pictures of a study's rows, as `summarise` gives them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_unidrop.evaluation.significance import NAMES

Row = Mapping[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FIXED_COLOURS = {"plain": "#d55e00", "unidrop": "#0072b2"}
_OTHER_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_CURVES = {"loss": "training loss, with dropout", "val_loss": "development loss"}


def loss_curves(rows: Sequence[Row]) -> Figure:
    """Draws the mean curves side by side, with a dot at each lowest development loss."""
    figure = Figure(figsize=(10.4, 3.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), _CURVES, strict=True):
        axes.set(xlabel="updates", ylabel=_CURVES[name])
        for row, style in zip(rows, _styles(rows), strict=True):
            steps, losses = row["curves"]["step"], row["curves"][name]
            marked = [int(np.argmin(losses))] if name == "val_loss" or len(steps) == 1 else []
            axes.plot(steps, losses, marker="o", markevery=marked, label=row["label"], **style)
        _zoom(axes, [row["curves"][name] for row in rows])
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _styles(rows: Sequence[Row]) -> list[dict[str, str]]:
    styles, others = [], 0
    for row in rows:
        lap, place = divmod(others, len(_OTHER_COLOURS))
        colour = _FIXED_COLOURS.get(row["arm"])
        dashes = "--" if lap % 2 and not colour else "-"
        styles.append({"color": colour or _OTHER_COLOURS[place], "linestyle": dashes})
        others += not colour
    return styles


def _zoom(axes: Any, curves: Sequence[Sequence[float]]) -> None:
    """Cuts off the first fall, which would flatten the differences that follow."""
    later = np.concatenate([curve[len(curve) // 6 :] for curve in curves])
    if margin := 0.08 * np.ptp(later):
        axes.set_ylim(later.min() - margin, later.max() + margin)


def is_sweep(rows: Sequence[Row]) -> bool:
    """Whether `sweep` can draw them."""
    return "value" in rows[0]


def sweep(summary: Mapping[str, Any], name: str) -> Figure:
    """Draws a sweep's scores and lowest development loss against its rate: means, and each seed."""
    rows, rate = summary["studies"][name]["rows"], name.split()[-1]
    figure = Figure(figsize=(10.4, 3.2), layout="constrained")
    scores, losses = figure.subplots(1, 2)
    _draw_sweep(scores, rows, "validation", _FIXED_COLOURS["unidrop"], "development")
    if summary["scored_on"] == "test":
        _draw_sweep(scores, rows, "score", _OTHER_COLOURS[0], "test")
    scores.set(xlabel=rate, ylabel=NAMES[summary["metric"]])
    scores.legend(frameon=False)
    _draw_sweep(losses, rows, "lowest_val_loss", _FIXED_COLOURS["unidrop"])
    losses.set(xlabel=rate, ylabel="lowest development loss")
    return figure


def _draw_sweep(axes: Any, rows: Sequence[Row], name: str, colour: str, label: str = "") -> None:
    values = [row["value"] for row in rows]
    axes.plot(values, [row[name]["mean"] for row in rows], marker="o", color=colour, label=label)
    each = [(row["value"], found) for row in rows for found in row[name]["values"]]
    axes.scatter(*zip(*each, strict=True), s=12, color=colour, alpha=0.4)
    axes.set_xticks(values)
    axes.grid(alpha=0.3)
