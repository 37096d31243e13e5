"""An ablation's summary as tables and plots, and as one HTML file that needs no other."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from keras_unidrop.analysis.ablation.folder import Summary
from keras_unidrop.analysis.display import (
    FIXED_COLOURS,
    OTHER_COLOURS,
    Row,
    difference_cells,
    document,
    html_table,
    image,
    loss_curves,
    mean_and_deviation,
    paragraph,
)
from keras_unidrop.evaluation import significance

_METHOD = (
    "Figures are means over seeds, ± their standard deviation. Runs with the same seed start from "
    "the same weights and see the same batches in the same order. Intervals and p-values come from "
    f"a paired bootstrap of {significance.RESAMPLES:,} resamples of the examples and the seeds, "
    "widened to cover a paired t-test over the seeds. With one seed they leave out how much "
    "training itself varies, and they are not corrected for the number of comparisons. "
    "A dot on a curve marks the lowest development loss."
)


def page(summary: Summary, title: str, best_yaml: str) -> str:
    """Returns the report."""
    parts = [
        f"<h1>Ablation: {escape(title)}</h1>",
        paragraph(
            f"A {summary['task']}, trained for {summary['steps']:,} updates a run and scored on "
            f"{summary['examples']:,} {summary['scored_on']} examples."
            + (f" BLEU's signature is {summary['signature']}." if "signature" in summary else "")
        ),
        *(paragraph(notice, "notice") for notice in _notices(summary)),
    ]
    if best := summary["best"]:
        parts.append(
            paragraph(
                f"Best on the validation data: {best['label']}, with "
                f"{significance.NAMES[summary['metric']]} {best['validation']:.2f} over "
                f"{len(best['seeds'])} seed(s). Its settings are at the end, and in best.yaml."
            )
        )
    for name, study in summary["studies"].items():
        parts += _section(summary, name, study)
    parts += ["<h2>How to read this</h2>", paragraph(_METHOD)]
    if best:
        parts += ["<h2>The best settings</h2>", f"<pre>{escape(best_yaml)}</pre>"]
    return document(f"Ablation: {title}", parts)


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
        return [heading, paragraph("No run has finished.")]
    parts = [heading, html_table(table(summary, study))]
    if is_sweep(rows):
        parts.append(image(sweep(summary, name), "Scores by rate"))
    return [*parts, image(loss_curves(rows), "Training and development loss by update")]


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
        figures = [mean_and_deviation(row[name], digits) for name, (_, digits) in columns.items()]
        cells.append(
            [label, str(len(row["seeds"])), *figures, *difference_cells(row.get("difference"))]
        )
    return cells


def is_sweep(rows: Sequence[Row]) -> bool:
    """Whether `sweep` can draw them."""
    return "value" in rows[0]


def sweep(summary: Mapping[str, Any], name: str) -> Figure:
    """Draws a sweep's scores and lowest development loss against its rate: means, and each seed."""
    rows, rate = summary["studies"][name]["rows"], name.split()[-1]
    figure = Figure(figsize=(10.4, 3.2), layout="constrained")
    scores, losses = figure.subplots(1, 2)
    _draw_sweep(scores, rows, "validation", FIXED_COLOURS["unidrop"], "development")
    if summary["scored_on"] == "test":
        _draw_sweep(scores, rows, "score", OTHER_COLOURS[0], "test")
    scores.set(xlabel=rate, ylabel=significance.NAMES[summary["metric"]])
    scores.legend(frameon=False)
    _draw_sweep(losses, rows, "lowest_val_loss", FIXED_COLOURS["unidrop"])
    losses.set(xlabel=rate, ylabel="lowest development loss")
    return figure


def _draw_sweep(axes: Any, rows: Sequence[Row], name: str, colour: str, label: str = "") -> None:
    values = [row["value"] for row in rows]
    axes.plot(values, [row[name]["mean"] for row in rows], marker="o", color=colour, label=label)
    each = [(row["value"], found) for row in rows for found in row[name]["values"]]
    axes.scatter(*zip(*each, strict=True), s=12, color=colour, alpha=0.4)
    axes.set_xticks(values)
    axes.grid(alpha=0.3)
