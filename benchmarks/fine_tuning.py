"""Fine-tuning MiniLM on Banking77, in examples a second."""

from pathlib import Path

from benchmarks.rounds import Result, interleave, ratio
from benchmarks.training import OURS

_PEERS = {"transformers": False, "transformers, grouped by length": True}


def measure(train: Path, work: Path, rounds: int) -> Result:
    """Races our `fit` against Hugging Face's model, with shuffled and with grouped batches."""
    job = {
        "train": str(train.resolve()),
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "batch_size": 32,
    }
    entries = {OURS: ("ours", "ours_fine_tuning", job)}
    for name, by_length in _PEERS.items():
        entries[name] = "pytorch", "transformers_fine_tuning", {**job, "by_length": by_length}
    # Long turns, as the batches differ in length.
    systems = interleave(entries, work, rounds, seconds=6.0)
    return {
        "unit": "examples a second",
        "systems": systems,
        "ours_over": {name: ratio(systems[OURS], systems[name]) for name in _PEERS},
    }
