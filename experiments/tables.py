"""Writes the tables of docs/results.md from the results: `python -m experiments.tables`."""

import json
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from experiments import defaults

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "results.md"

_ARMS = {
    "auto": "**`auto`**",
    "feature-dropout": "`auto`, FD-1 to FD-4 added",
    "random-head": "`off`, random head",
    "fitted-head": "`off`, fitted head",
    "adversarial": "`off`, fitted head, `--adversarial 0.5`",
    "frozen": "Frozen encoder",
    "tf-idf": "TF-IDF and SVM",
}


def markdown(cells: Sequence[Sequence[str]]) -> str:
    """Returns a table whose first row is its header."""
    header, *rows = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([header, "|---" * len(cells[0]) + "|", *rows])


def _mean(values: Sequence[float], digits: int = 2) -> str:
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}"


def _default_rows(names: Iterable[str], translation: bool = False) -> Iterator[list[str]]:
    for name in names:
        comparison = defaults.COMPARISONS[name]
        title = comparison.title
        for arm in comparison.arms:
            paths = sorted((defaults.RESULTS / name).glob(f"{arm}_seed*.json"))
            runs = [json.loads(path.read_text()) for path in paths]
            if runs and ("validation" in runs[0]) == translation:
                label = _ARMS.get(arm) or f"`{arm}`".replace("`residual-", "`off`, `residual` `")
                splits = ["validation", "test"] if translation else ["test"]
                minutes = statistics.mean(run["cpu_seconds"] for run in runs) / 60
                scores = [_mean([run[split] for run in runs]) for split in splits]
                yield [title, label, str(len(runs)), *scores, f"{minutes:.1f}"]
                title = ""


def _applied_rows() -> Iterator[list[str]]:
    for path in sorted((HERE / "applied_results").glob("*.jsonl")):
        runs = list(map(json.loads, path.read_text().splitlines()))
        for arm, label in (("plain", "As it is"), ("applied", "After `ud.apply`")):
            own = [run for run in runs if run["arm"] == arm]
            losses = _mean([min(run["val_loss"]) for run in own], 3)
            yield [path.stem, label, str(len(own)), losses, _mean([run["test"] for run in own])]


def page() -> str:
    """Returns the page, with a fresh table under each comment that names one."""
    start = ["Data", "Model", "Seeds"]
    rest = [name for name in defaults.COMPARISONS if name.endswith("_rest")]
    tested = [name for name in defaults.COMPARISONS if name not in rest]
    tables = {
        "translation": [
            [*start, "Dev. BLEU", "Test BLEU", "CPU minutes"],
            *_default_rows(tested, translation=True),
        ],
        "classification": [[*start, "Test score", "CPU minutes"], *_default_rows(tested)],
        "rest": [[*start, "Accuracy", "CPU minutes"], *_default_rows(rest)],
        "applied": [[*start, "Lowest validation loss", "Test accuracy"], *_applied_rows()],
    }
    return re.sub(
        r"(<!-- table: (\w+) -->\n)(\|.*\n)*",
        lambda found: f"{found[1]}{markdown(tables[found[2]])}\n",
        PAGE.read_text("utf-8"),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
