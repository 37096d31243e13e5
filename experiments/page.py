"""Writes the pages on the paper's rates from the results: `python -m experiments.page`.

docs/evidence.md has the findings, and experiments/ablations.md has every table and picture.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template

from matplotlib.figure import Figure

from experiments.findings import findings
from experiments.run import HERE, RESULTS
from experiments.tables import markdown, mean_and_deviation
from keras_unidrop.analysis.ablation import report
from keras_unidrop.analysis.ablation.folder import AblationFolder, Summary, summarise
from keras_unidrop.analysis.ablation.report import table
from keras_unidrop.analysis.display import loss_curves, signed

EVIDENCE, ABLATIONS = HERE.parent / "docs" / "evidence.md", HERE / "ablations.md"

# By the folder in `RESULTS`.
_TITLES = {
    "tatoeba_short": "Tatoeba, 50 epochs",
    "tatoeba": "Tatoeba, 100 epochs",
    "tatoeba_long": "Tatoeba, 200 epochs",
    "trec": "TREC from scratch",
    "mrpc": "MRPC on MiniLM",
}
_ABLATIONS_START = """\
# The paper's rates: every table and curve

<!-- Written by `python -m experiments.page`. -->

[Evidence](../docs/evidence.md) has the findings, and
[the experiments' page](README.md#the-papers-rates) the method."""


def pages() -> tuple[dict[Path, str], dict[Path, Figure]]:
    """Returns the texts and the pictures, by their paths."""
    folders = {name: AblationFolder(RESULTS / name) for name in _TITLES}
    summaries = {name: summarise(folder) for name, folder in folders.items()}
    pictures: dict[Path, Figure] = {}
    sections = [_ABLATIONS_START]
    for name, summary in summaries.items():
        sections += _sections(name, summary, pictures)
    verdicts = [["The paper's finding", "Here", "Verdict"], *findings(folders, summaries)]
    evidence = Template((HERE / "page.md").read_text("utf-8")).substitute(
        scores=markdown(
            [["Data", "Plain", "Tuned residual dropout", "UniDrop"], *_scores(summaries)]
        ),
        findings=markdown(verdicts),
        r_drop_5=_last_difference(summaries["tatoeba"], "consistency"),
        r_drop_1=_last_difference(summaries["tatoeba_short"], "sweep consistency"),
    )
    return {EVIDENCE: evidence, ABLATIONS: "\n\n".join(sections) + "\n"}, pictures


def _scores(summaries: Mapping[str, Summary]) -> Iterator[list[str]]:
    """Yields the test scores of the plain model, the tuned one if it was run, and UniDrop."""
    for name, summary in summaries.items():
        plain, unidrop = summary["studies"]["compare"]["rows"]
        candidates = summary["studies"].get("tuned", {}).get("rows", [])
        tuned = next((row for row in candidates if row.get("chosen")), None)
        rows = plain, tuned, unidrop
        yield [
            _TITLES[name],
            *(mean_and_deviation(r["score"]["values"]) if r else "" for r in rows),
        ]


def _last_difference(summary: Summary, study: str) -> str:
    return signed(summary["studies"][study]["rows"][-1]["difference"])


def _sections(dataset: str, summary: Summary, pictures: dict[Path, Figure]) -> Iterator[str]:
    yield f"## {_TITLES[dataset]}"
    for name, study in summary["studies"].items():
        if len(rows := study["rows"]) < 2:
            continue
        path = f"pictures/{dataset}_{name.replace(' ', '_')}.png"
        pictures[HERE / path] = (
            report.sweep(summary, name) if report.is_sweep(rows) else loss_curves(rows)
        )
        yield from (f"### {study['title']}", markdown(table(summary, study)))
        yield f"![{study['title']}]({path})"
    if summary["missing"]:
        yield f"{summary['missing']} further run(s) of these studies have not been made."


def main() -> None:
    texts, pictures = pages()
    for path, text in texts.items():
        path.write_text(text, "utf-8")
    for path, figure in pictures.items():
        figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
