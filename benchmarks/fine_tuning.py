"""Fine-tuning MiniLM on Banking77 and t5-small on Multi30k, once everything is compiled."""

from pathlib import Path

from benchmarks.rounds import Result, interleave, ratio
from benchmarks.training import OURS

ENCODER = {"pretrained": "sentence-transformers/all-MiniLM-L6-v2", "batch_size": 32}
TRANSLATOR = {"pretrained": "google-t5/t5-small", "source_prefix": "translate English to German: "}
PEER = "transformers, grouped by length"


def measure_encoder(train: Path, work: Path, rounds: int, bfloat16: bool) -> Result:
    """Races our `fit` against Hugging Face's model, with shuffled and with grouped batches."""
    job = {**ENCODER, "train": str(train.resolve()), "bfloat16": bfloat16}
    entries = {OURS: ("ours", "ours_fine_tuning", job)}
    for name, by_length in {"transformers": False, PEER: True}.items():
        entries[name] = "pytorch", "transformers_fine_tuning", {**job, "by_length": by_length}
    return _race(entries, work, rounds, "examples a second")


def measure_translator(corpus: Path, work: Path, rounds: int, bfloat16: bool) -> Result:
    """The same for a translator, whose batches have at most 1,024 positions on each side."""
    sides = {"source": str(corpus / "train.en"), "target": str(corpus / "train.de")}
    job = {**TRANSLATOR, **sides, "batch_tokens": 1024, "bfloat16": bfloat16}
    entries = {
        OURS: ("ours", "ours_fine_tuning", job),
        PEER: ("pytorch", "transformers_fine_tuning", job),
    }
    return _race(entries, work, rounds, "target tokens a second")


def _race(entries: dict[str, tuple], work: Path, rounds: int, unit: str) -> Result:
    systems = interleave(entries, work, rounds, seconds=4.0)  # Batches differ in length.
    ratios = {name: ratio(systems[OURS], each) for name, each in systems.items() if name != OURS}
    return {"unit": unit, "systems": systems, "ours_over": ratios}
