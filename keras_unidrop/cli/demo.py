"""The whole job in a few minutes: train, evaluate, export, and query the export."""

from collections.abc import Iterator
from pathlib import Path

from keras_unidrop import data
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load
from keras_unidrop.runs.api import train
from keras_unidrop.storage import run_folder

_NOTES = {
    "toy": "The corpus is generated from a small model-written grammar. Its scores show that the "
    "package works, and say nothing about real text.",
    "multi30k": "The corpus is Multi30k (Elliott, Frank, Sima'an and Specia, 2016), for "
    "non-commercial research and education.",
}
# The minutes keep a slow machine within the demo's five.
_BUDGETS = {"toy": {"steps": 1000, "minutes": 2.5}, "multi30k": {"minutes": 3.0}}
_SAMPLES = 4


def run_demo(
    out: str | None, dataset: str, data_dir: str | None, minutes: float | None
) -> Iterator[str]:
    """Runs the demo in `out`, and yields the lines of its report."""
    folder = Path(out or f"unidrop-demo-{dataset}")
    if data_dir and dataset != "multi30k":
        raise InputError("--data-dir names Multi30k's files: add --dataset multi30k.")
    if folder.is_file() or (
        not run_folder.is_unused(folder / "data") and not _is_toy_corpus(folder / "data")
    ):
        raise InputError(f"{folder} holds other files than the demo's. Choose another --out.")
    yield _NOTES[dataset]
    is_toy = dataset == "toy"
    files = data.write_toy_corpus(folder / "data") if is_toy else data.fetch_multi30k(data_dir)
    names = ("source", "target", "valid_source", "valid_target")
    settings = {
        "data": dict(zip(names, (*files["train"], *files["valid"]), strict=True)),
        "training": _BUDGETS[dataset] if minutes is None else {"minutes": minutes},
    }
    translator = train(folder / "run", settings)

    sources, references = (list(data.read_lines(path)) for path in files["test"])
    scores = translator.evaluate(sources, references)
    yield f"\n{len(sources)} test sentences: BLEU {scores['bleu']:.1f}, chrF {scores['chrf']:.1f}"
    samples = sources[:_SAMPLES]
    for source, reference, text in zip(
        samples, references, translator.translate(samples), strict=False
    ):
        yield f"\n  source     {source}\n  reference  {reference}\n  model      {text}"

    exported = translator.export(folder / "serving")
    question = sources[_SAMPLES]
    yield f"\nExported to {exported}, which answers:"
    yield f"  {question}\n  {load(exported).translate(question)}"
    yield f"\nThe loss curves are in {folder / 'run' / run_folder.CURVES}."


def _is_toy_corpus(folder: Path) -> bool:
    note = folder / "README.txt"
    return note.is_file() and b"model-written" in note.read_bytes()
