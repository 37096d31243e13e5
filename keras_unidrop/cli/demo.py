"""The whole job in a few minutes: train with and without UniDrop, export, and query the export."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_unidrop import data
from keras_unidrop.analysis.display import loss_curves
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load
from keras_unidrop.runs.api import train
from keras_unidrop.storage import run_folder

_TOY_PAIRS, _TOY_SEED = 150, 1
_NOTES = {
    "toy": f"A small translator learns {_TOY_PAIRS} sentence pairs, first without UniDrop and then "
    "with it. That is so few that it overfits, and gets many new sentences wrong. The pairs come "
    "from a model-written grammar, so the scores say nothing about real text.",
    "multi30k": "The corpus is Multi30k (Elliott, Frank, Sima'an and Specia, 2016), for "
    "non-commercial research and education.",
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "toy": {
        "data.copy": False,
        "model.hidden_dim": 64,
        "model.intermediate_dim": 128,
        "training.batch_tokens": 256,
        "training.warmup_steps": 80,
        "training.validate_every": 80,
    },
    "multi30k": {},
}
# Steps rather than minutes give the two toy runs the same updates, on any machine.
_BUDGETS = {"toy": {"steps": 880}, "multi30k": {"minutes": 3.0}}
# All three dropouts have the paper's rates. Words are dropped from the decoder's input, because
# each word of the grammar's source sentences is needed to translate them.
_UNIDROP = {"unidrop": "on", "unidrop.data_mode": "blank", "unidrop.data_side": "target"}
# By run folder, a title and further settings. The last run is exported. Multi30k has only one, as
# a few minutes are too short to overfit it.
_RUNS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "toy": {"plain": ("Plain", {"unidrop": "off"}), "unidrop": ("UniDrop", _UNIDROP)},
    "multi30k": {"run": ("The default", {})},
}
_PICTURE = "curves.png"
_SAMPLES = 4


def run_demo(
    out: str | None, dataset: str, data_dir: str | None, minutes: float | None
) -> Iterator[str]:
    """Runs the demo in `out`, and yields the lines of its report."""
    folder = Path(out or f"unidrop-demo-{dataset}")
    if data_dir and dataset != "multi30k":
        raise InputError("--data-dir names Multi30k's files: add --dataset multi30k.")
    if _holds_other_files(folder, dataset):
        raise InputError(f"{folder} holds other files than the demo's. Choose another --out.")
    yield _NOTES[dataset]
    if dataset == "toy":
        files = data.write_toy_corpus(folder / "data", _TOY_SEED, train_size=_TOY_PAIRS)
    else:
        files = data.fetch_multi30k(data_dir)
    names = ("source", "target", "valid_source", "valid_target")
    common = {
        "data": dict(zip(names, (*files["train"], *files["valid"]), strict=True)),
        "training": _BUDGETS[dataset] if minutes is None else {"minutes": minutes},
    }
    sources, references = (list(data.read_lines(path)) for path in files["test"])

    results = []
    for name, (title, settings) in _RUNS[dataset].items():
        translator = train(folder / name, _SETTINGS[dataset], common, settings)
        scores, curves = translator.evaluate(sources, references), _curves(folder / name)
        results.append({"arm": name, "label": title, "curves": curves, **scores})
    loss_curves(results).savefig(folder / _PICTURE, dpi=90)

    yield f"\n{'':12}Lowest validation loss   BLEU   chrF   ({len(sources)} test sentences)"
    for row in results:
        loss = min(row["curves"]["val_loss"])
        yield f"{row['label']:12}{loss:22.2f}{row['bleu']:7.1f}{row['chrf']:7.1f}"
    samples = sources[:_SAMPLES]
    for source, reference, text in zip(
        samples, references, translator.translate(samples), strict=False
    ):
        yield f"\n  source     {source}\n  reference  {reference}\n  model      {text}"

    # The check in a new process is slow, and the demo queries the export itself.
    exported = translator.export(folder / "serving", check=False)
    question = sources[_SAMPLES]
    yield f"\nExported to {exported}, which answers:"
    yield f"  {question}\n  {load(exported).translate(question)}"
    yield f"\nThe loss curves are in {folder / _PICTURE}."


def _curves(run: Path) -> dict[str, list[float]]:
    """Returns a run's losses. A line marked `final` scores the stored model, and is left out."""
    records = map(json.loads, (run / run_folder.METRICS).read_text().splitlines())
    history = [record for record in records if not record.get("final")]
    return {name: [record[name] for record in history] for name in ("step", "loss", "val_loss")}


def _holds_other_files(folder: Path, dataset: str) -> bool:
    """Whether the demo would write over a corpus or a picture that it did not make."""
    note = folder / "data" / "README.txt"
    has_own_corpus = note.is_file() and b"model-written" in note.read_bytes()
    has_own_run = any((folder / name / run_folder.HEADER).is_file() for name in _RUNS[dataset])
    return (
        folder.is_file()
        or not (has_own_corpus or run_folder.is_unused(folder / "data"))
        or ((folder / _PICTURE).exists() and not has_own_run)
    )
