"""An ablation's summary as tables and plots, and as one HTML file that needs no other."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_unidrop.analysis.ablation.folder import Summary
from keras_unidrop.evaluation import significance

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
_METHOD = (
    "Figures are means over seeds, ± their standard deviation. Runs with the same seed start from "
    "the same weights and see the same batches in the same order. Intervals and p-values come from "
    f"a paired bootstrap of {significance.RESAMPLES:,} resamples of the examples and the seeds, "
    "widened to cover a paired t-test over the seeds. With one seed they leave out how much "
    "training itself varies, and they are not corrected for the number of comparisons. "
    "A dot on a curve marks the lowest development loss."
)

Row = Mapping[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FIXED_COLOURS = {"plain": "#d55e00", "unidrop": "#0072b2"}
_OTHER_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_CURVES = {"loss": "training loss, with dropout", "val_loss": "development loss"}


def page(summary: Summary, title: str, best_yaml: str) -> str:
    """Returns the report."""
    parts = [
        f"<h1>Ablation: {escape(title)}</h1>",
        _paragraph(
            f"A {summary['task']}, trained for {summary['steps']:,} updates a run and scored on "
            f"{summary['examples']:,} {summary['scored_on']} examples."
            + (f" BLEU's signature is {summary['signature']}." if "signature" in summary else "")
        ),
        *(_paragraph(notice, "notice") for notice in _notices(summary)),
    ]
    if best := summary["best"]:
        parts.append(
            _paragraph(
                f"Best on the validation data: {best['label']}, with "
                f"{significance.NAMES[summary['metric']]} {best['validation']:.2f} over "
                f"{len(best['seeds'])} seed(s). Its settings are at the end, and in best.yaml."
            )
        )
    for name, study in summary["studies"].items():
        parts += _section(summary, name, study)
    parts += ["<h2>How to read this</h2>", _paragraph(_METHOD)]
    if best:
        parts += ["<h2>The best settings</h2>", f"<pre>{escape(best_yaml)}</pre>"]
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Ablation: {escape(title)}</title>\n<style>{_STYLE}</style>\n"
        + "\n".join(parts)
        + "\n</html>\n"
    )


def _notices(summary: Summary) -> list[str]:
    notices = []
    if summary["missing"]:
        notices.append(f"{summary['missing']} run(s) have not finished, and are left out.")
    if summary["scored_on"] != "test":
        notices.append(
            "There is no test data. The validation data also chose the checkpoints, so these "
            "scores are on the high side."
        )
    return notices


def _section(summary: Summary, name: str, study: Mapping[str, Any]) -> list[str]:
    heading, rows = f"<h2>{escape(study['title'])}</h2>", study["rows"]
    if not rows:
        return [heading, _paragraph("No run has finished.")]
    header, *cells = table(summary, study)
    lines = [_row("th", header), *(_row("td", row) for row in cells)]
    parts = [heading, '<div class="table"><table>', *lines, "</table></div>"]
    if is_sweep(rows):
        parts.append(_image(sweep(summary, name), "Scores by rate"))
    return [*parts, _image(loss_curves(rows), "Training and development loss by update")]


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>' if style else f"<p>{escape(text)}</p>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _image(figure: Figure, description: str) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'


def table(summary: Summary, study: Mapping[str, Any]) -> list[list[str]]:
    """Returns the header and the rows."""
    metric, has_test = significance.NAMES[summary["metric"]], summary["scored_on"] == "test"
    tokenize = summary["settings"].get("training.bleu_tokenize", "13a")
    metric += "" if tokenize == "13a" else f" (tok:{tokenize})"
    columns = {"lowest_val_loss": ("Lowest dev. loss", 3), "validation": (f"Dev. {metric}", 2)}
    columns |= {"score": (f"Test {metric}", 2)} if has_test else {}
    titles = [title for title, _ in columns.values()]
    cells = [["Model", "Seeds", *titles, f"Against {study['reference']} (95% interval)", "p"]]
    for row in study["rows"]:
        label = row["label"] + (" (chosen)" if row.get("chosen") else "")
        figures = [_mean_and_deviation(row[name], digits) for name, (_, digits) in columns.items()]
        cells.append([label, str(len(row["seeds"])), *figures, *_test_cells(row.get("difference"))])
    return cells


def aligned(cells: list[list[str]]) -> list[str]:
    """Returns the rows as lines for a terminal."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _mean_and_deviation(figure: Mapping[str, Any], digits: int) -> str:
    deviation = "" if figure["deviation"] is None else f" ± {figure['deviation']:.{digits}f}"
    return f"{figure['mean']:.{digits}f}{deviation}"


def _test_cells(difference: Mapping[str, float] | None) -> list[str]:
    return ["", ""] if difference is None else [signed(difference), f"{difference['p']:.3f}"]


def signed(difference: Mapping[str, float]) -> str:
    """Returns a difference with its interval."""
    return "{mean:+.2f} ({low:+.2f} to {high:+.2f})".format(**difference).replace("-", "−")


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
    scores.set(xlabel=rate, ylabel=significance.NAMES[summary["metric"]])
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
