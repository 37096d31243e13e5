"""Runs the benchmarks, and writes results.json and results.png."""

import argparse
import importlib.metadata
import json
import os
import platform
from pathlib import Path

from benchmarks import corpus, decoding, fine_tuning, pipeline, plot, startup, training
from benchmarks.environments import python_of

_PARTS = ("tiny", "iwslt", "cost", "fine-tuning", "decoding", "pipeline", "startup")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--data-dir", help="Multi30k's files, instead of a download")
    parser.add_argument(
        "--run", type=Path, default=decoding.SHIPPED, help="a German translator to decode with"
    )
    parser.add_argument("--banking77", type=Path, help="its train.csv, which fine-tuning needs")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    arguments = parser.parse_args()
    if "fine-tuning" in arguments.only and not arguments.banking77:
        parser.error("fine-tuning needs --banking77. Give it, or name other parts with --only.")
    work, rounds = arguments.work.resolve(), arguments.rounds
    text = corpus.prepare(work, arguments.data_dir)
    for peer in ("opennmt", "keras_hub", "pytorch"):
        python_of(peer, work)
    parts = {
        # Short turns, and many: the machine's speed may change within seconds.
        "tiny": lambda: training.measure("tiny", text, work, 2 * rounds, seconds=1.0),
        "iwslt": lambda: training.measure("iwslt", text, work, rounds, seconds=5.0),
        "cost": lambda: training.measure_cost(text, work, 2 * rounds),
        "fine-tuning": lambda: fine_tuning.measure(arguments.banking77, work, rounds),
        "decoding": lambda: decoding.measure(arguments.run, text, work, -(-rounds // 2)),
        "pipeline": lambda: pipeline.measure(text, work, rounds),
        "startup": lambda: startup.measure(text, work, -(-rounds // 2)),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    results["machine"] = {
        "cores": os.cpu_count(),
        "architecture": platform.machine(),
        **{name: importlib.metadata.version(name) for name in ("tensorflow", "keras")},
    }
    for name in arguments.only:
        results[name] = parts[name]()
        print(name, json.dumps(results[name]), flush=True)
        path.write_text(json.dumps(results, indent=1) + "\n")
    plot.draw(results, arguments.out / "results.png")


if __name__ == "__main__":
    main()
