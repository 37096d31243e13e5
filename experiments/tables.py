"""Writes the tables on the default recipe from the results: `python -m experiments.tables`.

docs/results.md has the scores, and experiments/README.md has every run with its time.
"""

import json
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from experiments import defaults, pretrained, tutorials, unlabelled

HERE = Path(__file__).parent
PAGES = HERE.parent / "docs" / "results.md", HERE / "README.md"

Table = list[list[str]]

_ARMS = {
    "auto": "Default",
    "off": "Plain",
    "on": "The paper's rates",
    "residual-0.2": "Residual dropout 0.2",
    "residual-0.3": "Residual dropout 0.3",
    "feature-dropout": "Default with FD-1 to FD-4",
    "no-ngrams": "Default without n-grams",
    "random-head": "Random head",
    "fitted-head": "Fitted head",
    "adversarial": "Fitted head, `--adversarial 0.5`",
    "frozen": "Frozen encoder",
    "tf-idf": "TF-IDF",
    "no-pool": "Without the pool",
    "own-dropout": "With only the encoder's own dropout",
}
_T5_ARMS = {
    "untouched": "t5-small as it is",
    "auto": "Fine-tuned by the default",
    "on": "Fine-tuned at the paper's rates",
    "transformers": "Fine-tuned by `transformers`' defaults",
    "scratch": "`mini` from scratch",
}


def markdown(cells: Sequence[Sequence[str]]) -> str:
    """Returns a table whose first row is its header."""
    header, *rows = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([header, "|---" * len(cells[0]) + "|", *rows])


def mean_and_deviation(values: Sequence[float], digits: int = 2) -> str:
    """Returns the mean, and the standard deviation if there are several values."""
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}" if values else ""


def runs_of(name: str, arm: str, results: Path = defaults.RESULTS) -> list[dict[str, Any]]:
    """Returns the recorded result of each seed."""
    paths = sorted((results / name).glob(f"{arm}_seed*.json"))
    return [json.loads(path.read_text()) for path in paths]


def _scores(names: Iterable[str], arms: Sequence[str], study: ModuleType = defaults) -> Table:
    """Returns a row for each comparison, with a column for each of these arms."""
    table = [["Data", *(_ARMS[arm] for arm in arms)]]
    for name in names:
        scores = ([run["test"] for run in runs_of(name, arm, study.RESULTS)] for arm in arms)
        table.append([study.COMPARISONS[name].title, *map(mean_and_deviation, scores)])
    return table


def _every_arm(names: Iterable[str], splits: dict[str, str]) -> Table:
    """Returns a row for each arm of each comparison. `splits` has the titles of the scores."""
    table = [["Data", "Model", "Seeds", *splits.values(), "CPU minutes"]]
    for name in names:
        title = defaults.COMPARISONS[name].title
        for arm in defaults.COMPARISONS[name].arms:
            if runs := runs_of(name, arm):
                minutes = statistics.mean(run["cpu_seconds"] for run in runs) / 60
                scores = [mean_and_deviation([run[split] for run in runs]) for split in splits]
                table.append([title, _ARMS[arm], str(len(runs)), *scores, f"{minutes:.1f}"])
                title = ""
    return table


def _applied_rows() -> Iterator[list[str]]:
    lines = (HERE / "applied_results" / "banking77.jsonl").read_text().splitlines()
    for arm, label in (("plain", "As it is"), ("applied", "After `ud.apply`")):
        runs = [run for run in map(json.loads, lines) if run["arm"] == arm]
        losses = mean_and_deviation([min(run["val_loss"]) for run in runs], 3)
        yield [label, losses, mean_and_deviation([run["test"] for run in runs])]


def _tutorial_tables() -> dict[str, Table]:
    """Returns the test scores, and each variant's best validation figure."""
    scores = [["Model and data", "As it is", "Its own dropout tuned", '`"auto"`']]
    every = [["Model", "Variant", "Seeds", "Best validation figure", "Best epoch"]]
    for name, tutorial in tutorials.TUTORIALS.items():
        rows = [*map(json.loads, (tutorials.RESULTS / f"{name}.jsonl").read_text().splitlines())]
        scores.append([tutorial.title, *(mean_and_deviation(r["test"]) for r in rows if r["test"])])
        best = max if tutorial.mode == "max" else min
        for index, row in enumerate(rows):
            curves = row["curves"]
            epoch = statistics.mean(curve.index(best(curve)) + 1 for curve in curves)
            title = "" if index else f"`{name}`, {tutorial.monitor}"
            figure = mean_and_deviation([*map(best, curves)], 3)
            every.append([title, row["label"], str(len(curves)), figure, f"{epoch:.0f}"])
    return {"tutorials": scores, "all_tutorials": every}


def _pool_table() -> Table:
    names = [name for name in unlabelled.COMPARISONS if runs_of(name, "auto", unlabelled.RESULTS)]
    tested = [name for name in names if not name.endswith("_spare")]
    arms = "auto", "no-pool", "own-dropout"
    measured = [a for a in arms if any(runs_of(name, a, unlabelled.RESULTS) for name in tested)]
    return _scores(tested, measured, unlabelled)


def _t5_rows() -> Iterator[list[str]]:
    results = json.loads(pretrained.RESULTS.read_text())
    for arm, title in _T5_ARMS.items():
        found = results[arm]
        yield [title, f"{found['test']:.2f}", f"{found.get('updates', 0):,}"]


def _tables() -> dict[str, Table]:
    names = defaults.COMPARISONS
    translation = [name for name in names if "validation" in runs_of(name, "auto")[0]]
    heads = [name for name in names if name.endswith("_rest")]
    classification = [name for name in names if name not in translation + heads]
    return {
        "translation": _scores(translation, ("auto", "off", "residual-0.2", "on")),
        "classification": _scores(classification, ("auto", "off", "frozen", "tf-idf")),
        "heads": _scores(heads, ("random-head", "fitted-head", "adversarial")),
        "applied": [["Model", "Lowest validation loss", "Accuracy"], *_applied_rows()],
        "pool": _pool_table(),
        "t5": [["Model", "BLEU", "Updates"], *_t5_rows()],
        **_tutorial_tables(),
        "all_translation": _every_arm(
            translation, {"validation": "Dev. BLEU", "test": "Test BLEU"}
        ),
        "all_classification": _every_arm(classification, {"test": "Test score"}),
        "all_heads": _every_arm(heads, {"test": "Accuracy"}),
    }


def with_fresh_tables(text: str) -> str:
    """Returns a page's text, with a fresh table under each comment that names one."""
    tables = _tables()
    return re.sub(
        r"(<!-- table: (\w+) -->\n)(\|.*\n)*",
        lambda found: f"{found[1]}{markdown(tables[found[2]])}\n",
        text,
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text("utf-8")), "utf-8")
