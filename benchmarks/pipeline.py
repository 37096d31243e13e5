"""The input pipeline alone, on Multi30k and on ten copies of it."""

from pathlib import Path

from benchmarks.corpus import BATCH_TOKENS
from benchmarks.rounds import Result, interleave, ratio

_COPIES = 10


def measure(corpus: Path, work: Path, rounds: int) -> Result:
    """Returns the speed, and how memory and an epoch's time grow with the corpus."""
    entries = {}
    for copies in (1, _COPIES):
        files = [work / f"copies_{copies}.{language}" for language in ("de", "en")]
        for path in files:
            path.write_bytes((corpus / f"train{path.suffix}").read_bytes() * copies)
        job = {
            "files": list(map(str, files)),
            "tokenizer": str(corpus / "tokenizer.model"),
            "batch_tokens": BATCH_TOKENS,
        }
        entries[f"{copies} x the corpus"] = ("ours", "ours_pipeline", job)
    systems = interleave(entries, work, rounds, seconds=0)
    small, large = systems.values()
    growth = large["epoch_tokens"] / small["epoch_tokens"]
    return {
        "unit": "target tokens a second",
        "systems": systems,
        "memory_growth": round(large["peak_mb"] / small["peak_mb"], 3),
        "epoch_time_growth": {k: round(v * growth, 2) for k, v in ratio(small, large).items()},
    }
