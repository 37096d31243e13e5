"""A study's rows as cells of text, for any kind of page."""

from collections.abc import Mapping
from typing import Any

from keras_unidrop.analysis.ablation.summary import Summary
from keras_unidrop.evaluation.significance import NAMES


def table(summary: Summary, study: Mapping[str, Any]) -> list[list[str]]:
    """Returns the header and the rows."""
    metric, has_test = NAMES[summary["metric"]], summary["scored_on"] == "test"
    tokenize = summary["settings"].get("training.bleu_tokenize", "13a")
    metric += "" if tokenize == "13a" else f" (tok:{tokenize})"
    columns = {"lowest_val_loss": ("Lowest dev. loss", 3), "validation": (f"Dev. {metric}", 2)}
    columns |= {"score": (f"Test {metric}", 2)} if has_test else {}
    titles = [title for title, _ in columns.values()]
    cells = [["Model", "Seeds", *titles, f"Against {study['reference']} (95% interval)", "p"]]
    for row in study["rows"]:
        label = row["label"] + (" (chosen)" if row.get("chosen") else "")
        figures = [_spread(row[name], digits) for name, (_, digits) in columns.items()]
        cells.append([label, str(len(row["seeds"])), *figures, *_test(row.get("difference"))])
    return cells


def aligned(cells: list[list[str]]) -> list[str]:
    """Returns the rows as lines for a terminal."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _spread(figure: Mapping[str, Any], digits: int) -> str:
    deviation = "" if figure["deviation"] is None else f" ± {figure['deviation']:.{digits}f}"
    return f"{figure['mean']:.{digits}f}{deviation}"


def _test(difference: Mapping[str, float] | None) -> list[str]:
    return ["", ""] if difference is None else [signed(difference), f"{difference['p']:.3f}"]


def signed(difference: Mapping[str, float]) -> str:
    """Returns a difference with its interval."""
    return "{mean:+.2f} ({low:+.2f} to {high:+.2f})".format(**difference).replace("-", "−")
