"""A system's side of the interleaving. Each script here runs in its own environment."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

JOB = json.loads(sys.argv[1])


def report(**values: Any) -> None:
    """Sends one result to the process that runs the benchmark."""
    print(json.dumps(values), flush=True)


def peak_mb() -> int:
    """Returns the most memory that this process has held. `getrusage` counts its parent's too."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


class Turns:
    """Call `count` after each step. Between two turns, it waits.

    Create it just before the first step, which then measures tracing and compiling.
    """

    def __init__(self, warm_up_steps: int = 3, **facts: Any) -> None:
        self._facts = facts
        self._warm_up_steps = warm_up_steps
        self._begin = time.perf_counter()
        self._units = self._seconds = 0.0

    def count(self, units: float) -> None:
        """Adds a finished step's tokens or sentences."""
        now = time.perf_counter()
        self._facts.setdefault("first_step_seconds", round(now - self._begin, 1))
        self._units += units
        if self._warm_up_steps:
            self._warm_up_steps -= 1
            if not self._warm_up_steps:
                self._wait(**self._facts)
        elif now - self._begin >= self._seconds:
            self._wait(units=self._units, seconds=now - self._begin, peak_mb=peak_mb())

    def _wait(self, **result: Any) -> None:
        report(**result)
        self._seconds = float(sys.stdin.readline() or sys.exit())
        self._units = 0.0
        self._begin = time.perf_counter()


def translate_in_turns(translate: Callable[[list[str]], list[str]], path: Path) -> None:
    """Translates a whole file in each turn, or its first 50 lines one by one."""
    lines = path.read_text(encoding="utf-8").splitlines()
    requests = [[line] for line in lines[:50]] if JOB["one_by_one"] else [lines]
    outputs: list[str] = []
    turns = Turns(warm_up_steps=1, outputs=outputs)
    while True:
        outputs[:] = [text for request in requests for text in translate(request)]
        turns.count(len(outputs))
