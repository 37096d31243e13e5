"""Seconds that `tiny`'s first step takes, with its tracing and compiling."""

import tempfile
from pathlib import Path

from benchmarks.rounds import Result, ratio, spread, started
from benchmarks.training import OURS, job_for

_CACHED, _PEER = "keras_unidrop, second start with XLA's cache", "OpenNMT-tf"


def measure(corpus: Path, work: Path, rounds: int) -> Result:
    """Starts each system anew in each round."""
    job = job_for("tiny", corpus, bfloat16=False)
    with tempfile.TemporaryDirectory() as cache:
        entries = {
            OURS: ("ours", "ours_training", job),
            _CACHED: ("ours", "ours_training", {**job, "cache": cache}),
            _PEER: ("opennmt", "opennmt_training", job),
        }

        def seconds(name: str) -> float:
            with started(*entries[name], work) as contestant:
                return contestant.answer()["first_step_seconds"]

        seconds(_CACHED)
        table = [{name: seconds(name) for name in entries} for _ in range(rounds)]
    times = {name: {"rates": [row[name] for row in table]} for name in entries}
    return {
        "unit": "seconds",
        "systems": {name: each | spread(each["rates"]) for name, each in times.items()},
        "over_peer": {name: ratio(times[name], times[_PEER]) for name in (OURS, _CACHED)},
    }
