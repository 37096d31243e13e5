"""Checks on real data that neither the devices nor `kill -9` change a run's result.

    python -m benchmarks.agreement devices|kills OUT FLAGS...

FLAGS are those of `keras-unidrop train`, with `--steps`.
"""

import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

_KILLS = 10


def _start(out: Path, *flags: str, **settings: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "keras_unidrop", "train", "--out", out, *flags]
    return subprocess.Popen(command, env={**os.environ, **settings})


def _finish(*processes: subprocess.Popen) -> None:
    if any([process.wait() for process in processes]):  # noqa: C419 (waits for all)
        raise SystemExit("A run failed.")


def devices(out: Path, flags: list[str]) -> None:
    """Prints the last validation loss of one device, two replicas and two workers."""
    _finish(_start(out / "one_device", *flags))
    _finish(_start(out / "two_replicas", *flags, "--devices", "2"))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1)]
    _finish(*[_start(out / "two_workers", *flags, TF_CONFIG=json.dumps(c)) for c in configs])
    for name in ("one_device", "two_replicas", "two_workers"):
        print(name, (out / name / "metrics.jsonl").read_text().splitlines()[-1])


def kills(out: Path, flags: list[str]) -> None:
    """Kills a run at ten random moments, and compares its end with an uninterrupted run's."""
    flags = [*flags, "--checkpoint-steps", "3"]  # So that some kills come during a save.
    whole = _start(out / "whole", *flags)
    latest = out / "killed" / "checkpoints" / "latest.npz"
    generator = random.Random(1)

    def saved_at() -> float:
        return latest.stat().st_mtime if latest.exists() else 0.0

    for number in range(_KILLS):
        before = saved_at()
        process = _start(out / "killed", *flags)
        # Every third kill comes while the run starts up, and the others while it trains.
        while number % 3 and saved_at() == before and process.poll() is None:
            time.sleep(0.05)
        time.sleep(generator.uniform(0, 8 if number % 3 else 30))
        if process.poll() is not None:
            raise SystemExit("The run ended before it was killed. Give it more --steps.")
        process.kill()
        process.wait()
    _finish(whole, _start(out / "killed", *flags))
    first, second = (np.load(out / name / "checkpoints/latest.npz") for name in ("whole", "killed"))
    names = [name for name in first if name != "header"]
    equal = sum(np.array_equal(first[name], second[name]) for name in names)
    print(f"{equal} of {len(names)} arrays (weights, optimizer, noise counters) are identical.")
    sys.exit(equal != len(names))


if __name__ == "__main__":
    {"devices": devices, "kills": kills}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3:])
