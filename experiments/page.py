"""Writes docs/evidence.md and its pictures from the results: `python -m experiments.page`."""

from collections.abc import Iterable
from string import Template

from matplotlib.figure import Figure

from experiments.findings import findings
from experiments.run import EXPERIMENTS, HERE, RESULTS
from experiments.tables import markdown
from keras_unidrop.analysis.ablation import plots
from keras_unidrop.analysis.ablation.folder import HEADER, AblationFolder
from keras_unidrop.analysis.ablation.summary import Summary, summarise
from keras_unidrop.analysis.ablation.tables import table

DOCS = HERE.parent / "docs"

_DATASETS = tuple(dict.fromkeys(folder for folder, _ in EXPERIMENTS.values()))
_NOT_RUN = "These runs have not been made."


def page() -> tuple[str, dict[str, Figure]]:
    """Returns the text, and the pictures by their paths in it."""
    folders = {n: AblationFolder(RESULTS / n) for n in _DATASETS if (RESULTS / n / HEADER).exists()}
    summaries = {name: summarise(folder) for name, folder in folders.items()}
    pictures: dict[str, Figure] = {}
    parts = {
        name: "\n\n".join(_sections(name, summaries[name], pictures)) if name in summaries else ""
        for name in _DATASETS
    }
    verdicts = markdown([["The paper's finding", "Here", "Verdict"], *findings(folders, summaries)])
    parts = {"findings": verdicts, **{name: text or _NOT_RUN for name, text in parts.items()}}
    return Template((HERE / "page.md").read_text("utf-8")).substitute(parts), pictures


def _sections(dataset: str, summary: Summary, pictures: dict[str, Figure]) -> Iterable[str]:
    for name, study in summary["studies"].items():
        if len(rows := study["rows"]) < 2:
            continue
        path = f"pictures/{dataset}_{name.replace(' ', '_')}.png"
        pictures[path] = (
            plots.sweep(summary, name) if plots.is_sweep(rows) else plots.loss_curves(rows)
        )
        yield from (f"### {study['title']}", markdown(table(summary, study)))
        yield f"![{study['title']}]({path})"
    if summary["missing"]:
        yield f"{summary['missing']} further run(s) of these studies have not been made."


def main() -> None:
    text, pictures = page()
    (DOCS / "pictures").mkdir(exist_ok=True)
    (DOCS / "evidence.md").write_text(text, "utf-8")
    for path, figure in pictures.items():
        figure.savefig(DOCS / path, dpi=90)


if __name__ == "__main__":
    main()
