"""Runs the benchmarks, and writes results.json and results.png."""

import argparse
import importlib.metadata
import json
import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import commands, corpus, decoding, fine_tuning, pipeline, plot, startup, training
from benchmarks.environments import python_of
from keras_unidrop.utils.machine import has_bfloat16_units, processor_facts, usable_cores

_RACES = "tiny", "iwslt", "minilm", "t5"  # Each system has bfloat16 in these, where it is fast.
_COMMANDS = "minilm-command", "t5-command"
_IN_FLOAT32 = tuple(f"{name}-float32" for name in _RACES if has_bfloat16_units())
_PARTS = *_RACES, *_IN_FLOAT32, *_COMMANDS, "cost", "decoding", "pipeline", "startup"
_FEATURES = "avx2", "avx512f", "avx512_bf16", "amx_bf16"


def machine() -> dict:
    """Describes what a part ran on."""
    facts = processor_facts()
    return {
        "processor": facts.get("model name", platform.machine()),
        "family": facts.get("cpu family"),
        "features": [name for name in _FEATURES if name in facts.get("flags", "").split()],
        "cores": len(usable_cores()),
        **{name: importlib.metadata.version(name) for name in ("tensorflow", "keras")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--data-dir", help="Multi30k's files, instead of a download")
    parser.add_argument(
        "--run", type=Path, default=decoding.SHIPPED, help="a German translator to decode with"
    )
    parser.add_argument("--banking77", type=Path, help="its train.csv, which MiniLM needs")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    arguments = parser.parse_args()
    if any(name.startswith("minilm") for name in arguments.only) and not arguments.banking77:
        parser.error("minilm needs --banking77. Give it, or name other parts with --only.")
    work, rounds = arguments.work.resolve(), arguments.rounds
    text = corpus.prepare(work, arguments.data_dir)
    for peer in ("opennmt", "keras_hub", "pytorch"):
        python_of(peer, work)
    banking77, half = arguments.banking77, -(-rounds // 2)
    races = {
        # Short turns, and many: the machine's speed may change within seconds.
        "tiny": partial(training.measure, "tiny", text, work, 2 * rounds, 1.0),
        "iwslt": partial(training.measure, "iwslt", text, work, rounds, 3.0),
        "minilm": partial(fine_tuning.measure_encoder, banking77, work, rounds),
        "t5": partial(fine_tuning.measure_translator, text, work, rounds),
    }
    parts: dict[str, Callable[[], dict]] = {
        **{name: partial(race, has_bfloat16_units()) for name, race in races.items()},
        **{f"{name}-float32": partial(race, False) for name, race in races.items()},
        "minilm-command": lambda: commands.measure_encoder(banking77, work, half),
        "t5-command": lambda: commands.measure_translator(text, work, half),
        "cost": lambda: training.measure_cost(text, work, 2 * rounds),
        "decoding": lambda: decoding.measure(arguments.run, text, work, half),
        "pipeline": lambda: pipeline.measure(text, work, rounds),
        "startup": lambda: startup.measure(text, work, half),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in arguments.only:
        results[name] = {"machine": machine(), **parts[name]()}
        print(name, json.dumps(results[name]), flush=True)
        path.write_text(json.dumps(results, indent=1) + "\n")
    plot.draw(results, arguments.out / "results.png")


if __name__ == "__main__":
    main()
