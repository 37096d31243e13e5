"""An ablation's summary as one HTML file that needs no other file and no network."""

import base64
import io
from collections.abc import Mapping
from html import escape
from typing import Any

from matplotlib.figure import Figure

from keras_unidrop.analysis.ablation import plots
from keras_unidrop.analysis.ablation.summary import Summary
from keras_unidrop.analysis.ablation.tables import table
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
    if plots.is_sweep(rows):
        parts.append(_image(plots.sweep(summary, name), "Scores by rate"))
    return [*parts, _image(plots.loss_curves(rows), "Training and development loss by update")]


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>' if style else f"<p>{escape(text)}</p>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _image(figure: Figure, description: str) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'
