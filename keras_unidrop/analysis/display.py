"""Tables, curves and the page around them, for the reports of `ablate` and of `compare`."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem }
img { width: 100%; margin-top: 1rem }
pre { background: #f4f4f4; padding: .8rem }
pre, .table { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
.notice { background: #fff4d6; padding: .6rem .8rem }
"""

Row = Mapping[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
FIXED_COLOURS = {"plain": "#d55e00", "unidrop": "#0072b2"}
OTHER_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_CURVES = {"loss": "training loss, with dropout", "val_loss": "development loss"}


def document(title: str, parts: Sequence[str]) -> str:
    """Returns a whole HTML page."""
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n"
        + "\n".join(parts)
        + "\n</html>\n"
    )


def html_table(cells: list[list[str]]) -> str:
    """Returns the header and the rows as a table."""
    lines = [_row("th", cells[0]), *(_row("td", row) for row in cells[1:])]
    return "\n".join(['<div class="table"><table>', *lines, "</table></div>"])


def paragraph(text: str, style: str = "") -> str:
    """Returns text as a paragraph, of the CSS class `style`."""
    return f'<p class="{style}">{escape(text)}</p>' if style else f"<p>{escape(text)}</p>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def image(figure: Figure, description: str) -> str:
    """Returns a figure as an image that needs no other file."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'


def aligned(cells: list[list[str]]) -> list[str]:
    """Returns the rows as lines for a terminal."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def mean_and_deviation(figure: Mapping[str, Any], digits: int) -> str:
    """Returns a figure's mean over the seeds, with their standard deviation."""
    deviation = "" if figure["deviation"] is None else f" ± {figure['deviation']:.{digits}f}"
    return f"{figure['mean']:.{digits}f}{deviation}"


def difference_cells(difference: Mapping[str, float] | None, digits: int = 2) -> list[str]:
    """Returns the cells for a difference and its p-value, which are empty for none."""
    if difference is None:
        return ["", ""]
    return [signed(difference, digits), f"{difference['p']:.3f}"]


def signed(difference: Mapping[str, float], digits: int = 2) -> str:
    """Returns a difference with its interval."""
    mean, low, high = (f"{difference[name]:+.{digits}f}" for name in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})".replace("-", "−")


def loss_curves(rows: Sequence[Row], unit: str = "updates") -> Figure:
    """Draws the mean curves side by side, with a dot at each lowest development loss."""
    figure = Figure(figsize=(10.4, 3.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), _CURVES, strict=True):
        axes.set(xlabel=unit, ylabel=_CURVES[name])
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
        lap, place = divmod(others, len(OTHER_COLOURS))
        colour = FIXED_COLOURS.get(row["arm"])
        dashes = "--" if lap % 2 and not colour else "-"
        styles.append({"color": colour or OTHER_COLOURS[place], "linestyle": dashes})
        others += not colour
    return styles


def _zoom(axes: Any, curves: Sequence[Sequence[float]]) -> None:
    """Cuts off the first fall, which would flatten the differences that follow."""
    later = np.concatenate([curve[len(curve) // 6 :] for curve in curves])
    if margin := 0.08 * np.ptp(later):
        axes.set_ylim(later.min() - margin, later.max() + margin)
