"""One picture of the races."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.rounds import Result
from benchmarks.training import OURS

_TITLES = {
    "tiny": "Training, tiny",
    "iwslt": "Training, iwslt",
    "minilm": "Fine-tuning MiniLM",
    "t5": "Fine-tuning t5-small",
    "decoding": "Beam 5, SavedModel",
}


def draw(results: Mapping[str, Result], path: Path) -> None:
    """Draws each system's median as a bar and its rounds as dots."""
    races = [name for name in _TITLES if name in results]
    if not races:
        return
    heights = [len(results[name]["systems"]) for name in races]
    figure = Figure(figsize=(7, 0.35 * sum(heights) + len(races)), layout="constrained")
    panels = figure.subplots(len(races), squeeze=False, height_ratios=heights)[:, 0]
    for name, axes in zip(races, panels, strict=True):
        for system, result in reversed(results[name]["systems"].items()):
            axes.barh(system, result["median"], color="C0" if OURS in system else "0.7")
            axes.plot(result["rates"], [system] * len(result["rates"]), "k.", markersize=3)
        axes.set_title(_TITLES[name], loc="left")
        axes.set_xlabel(results[name]["unit"])
    figure.savefig(path, dpi=110)
