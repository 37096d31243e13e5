"""Running systems in turns, so that a change in the machine's speed hits all of them alike."""

import contextlib
import json
import os
import statistics
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.environments import PEER_SETTINGS, python_of

Result = dict[str, Any]

_SYSTEMS = Path(__file__).parent / "systems"


class Contestant:
    """A script of `systems/` in its own process. It computes only when it is asked to."""

    def __init__(self, environment: str, script: str, job: Mapping[str, Any], work: Path) -> None:
        self._log = work / f"{script}.log"
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [python_of(environment, work), _SYSTEMS / f"{script}.py", json.dumps(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={**os.environ, **({} if environment == "ours" else PEER_SETTINGS)},
            )

    def answer(self) -> Result:
        """Waits for the script's next report."""
        for line in self._process.stdout or ():
            if line.startswith('{"'):
                return json.loads(line)
        raise SystemExit(f"A benchmark's process failed. See {self._log}")

    def work(self, seconds: float) -> Result:
        """Lets it work for at least so long."""
        print(seconds, file=self._process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        """Ends the process."""
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def started(*arguments: Any) -> Iterator[Contestant]:
    """Yields a `Contestant`, and ends it afterwards."""
    with contextlib.closing(Contestant(*arguments)) as contestant:
        yield contestant


def interleave(
    entries: Mapping[str, tuple[str, str, Mapping[str, Any]]],
    work: Path,
    rounds: int,
    seconds: float,
) -> dict[str, Result]:
    """Starts the `(environment, script, job)` entries one by one, then gives them turns.

    Returns:
        For each entry, what it reported when ready, with its `rates` and `peak_mb`.
    """
    with contextlib.ExitStack() as stack:
        running, results = {}, {}
        for name, entry in entries.items():
            running[name] = stack.enter_context(started(*entry, work))
            results[name] = {**running[name].answer(), "rates": []}
        for number in range(rounds):
            for name in list(running)[:: -1 if number % 2 else 1]:
                turn = running[name].work(seconds)
                results[name]["rates"].append(round(turn["units"] / turn["seconds"], 2))
                results[name]["peak_mb"] = turn["peak_mb"]
    return {name: {**result, **spread(result["rates"])} for name, result in results.items()}


def spread(values: Sequence[float]) -> Result:
    """Returns the median and the range."""
    summary = {"median": statistics.median(values), "lowest": min(values), "highest": max(values)}
    return {name: round(value, 3) for name, value in summary.items()}


def ratio(first: Result, second: Result) -> Result:
    """Returns the spread of two entries' ratios, taken round by round."""
    return spread([a / b for a, b in zip(first["rates"], second["rates"], strict=True)])
