"""Whole commands, from the start of the process to the stored model."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.corpus import write_lines
from benchmarks.environments import PEER_SETTINGS, python_of
from benchmarks.fine_tuning import ENCODER, PEER, TRANSLATOR
from benchmarks.rounds import Result, ratio, spread
from benchmarks.training import OURS
from keras_unidrop.utils.machine import has_bfloat16_units

_PAIRS = 2000


def measure_encoder(train: Path, work: Path, rounds: int) -> Result:
    """Two epochs of MiniLM on Banking77."""
    flags = {**ENCODER, "train": str(train.resolve()), "epochs": 2}
    same_work = ["train-classifier", "--no-fit-head", "--no-refit-head"]
    commands = {OURS: ["train-classifier"], f"{OURS}, without fitting heads": same_work}
    return _race(commands, flags, work, rounds)


def measure_translator(corpus: Path, work: Path, rounds: int) -> Result:
    """Two epochs of t5-small on the first pairs of Multi30k, with no examples added."""
    flags = {**TRANSLATOR, "epochs": 2}
    for side, language in {"source": "en", "target": "de"}.items():
        lines = (corpus / f"train.{language}").read_text("utf-8").splitlines()
        write_lines(work / f"few.{language}", lines[:_PAIRS])
        flags[side] = str(work / f"few.{language}")
    return _race({OURS: ["train", "--no-copy"]}, flags, work, rounds)


def _race(commands: dict[str, list[str]], flags: dict[str, Any], work: Path, rounds: int) -> Result:
    ours = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    script = Path(__file__).parent / "systems" / "transformers_command.py"
    job = json.dumps({**flags, "bfloat16": has_bfloat16_units()})
    entries: dict[str, tuple[list, dict]] = {
        name: ([sys.executable, "-m", "keras_unidrop", *command, *ours, "--out"], {})
        for name, command in commands.items()
    }
    entries[PEER] = [python_of("pytorch", work), script, job], PEER_SETTINGS
    systems: dict[str, Result] = {name: {"rates": []} for name in entries}
    for _, name in itertools.product(range(rounds), entries):
        seconds, systems[name]["peak_mb"] = _run(*entries[name], work / "commands.log")
        systems[name]["rates"].append(round(seconds, 1))
    return {
        "unit": "seconds",
        "systems": {name: each | spread(each["rates"]) for name, each in systems.items()},
        # The ratios are of speeds, as elsewhere.
        "over_the_peer": {name: ratio(systems[PEER], systems[name]) for name in commands},
    }


def _run(command: list, settings: dict[str, str], log: Path) -> tuple[float, int]:
    """Adds a new folder to the command. Returns its seconds, and its most megabytes."""
    with tempfile.TemporaryDirectory() as folder, log.open("a") as file:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, folder], stdout=file, stderr=file, env={**os.environ, **settings}
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"A benchmark's process failed. See {log}")
        return time.perf_counter() - start, usage.ru_maxrss // 1024
