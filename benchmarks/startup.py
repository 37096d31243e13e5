"""Seconds from a command's start to its first finished step, with `mini` on Multi30k."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.environments import PEER_SETTINGS, python_of
from benchmarks.rounds import Result, spread
from benchmarks.training import OURS, job_for


def measure(corpus: Path, work: Path, rounds: int) -> Result:
    """Ours starts from raw text and learns its subwords. OpenNMT-tf is given both ready."""
    job = json.dumps({**job_for("mini", corpus), "stop_after_one": True})
    script = Path(__file__).parent / "systems" / "opennmt_training.py"
    peer = [python_of("opennmt", work), script, job]
    ours = [sys.executable, "-m", "keras_unidrop", "train", "--preset", "mini", "--steps", "2"]
    ours += ["--source", f"{corpus}/train.de", "--target", f"{corpus}/train.en", "--out"]
    seconds: dict[str, list[float]] = {OURS: [], "OpenNMT-tf": []}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            # Its first line of progress comes after the second step.
            seconds[OURS].append(_seconds_until("tokens/s", [*ours, f"{folder}/run"], {}))
        seconds["OpenNMT-tf"].append(_seconds_until("first_step_seconds", peer, PEER_SETTINGS))
    return {"unit": "seconds", "systems": {name: spread(times) for name, times in seconds.items()}}


def _seconds_until(mark: str, command: list, settings: dict[str, str]) -> float:
    start = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env={**os.environ, **settings}, text=True, **pipes) as process:
        if not any(mark in line for line in process.stdout):
            raise SystemExit(f"This ended before its first step: {command}")
        process.kill()
        return time.perf_counter() - start
