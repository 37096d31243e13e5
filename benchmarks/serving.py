"""One translator's exports side by side: `python -m benchmarks.serving MODEL SOURCE TARGET`."""

import argparse
import concurrent.futures
import json
import os
import random
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import keras_unidrop as ud
from benchmarks.rounds import Result, spread
from keras_unidrop.evaluation.translation import corpus_scores
from keras_unidrop.inference.loading import load_trainable_translator

_PARTS = ("quality", "speed", "threads")
_SINGLE_SENTENCES = 100
_THREADS, _REQUESTS, _WAVES = 8, 2000, 5
_BAD_TEXTS = (b"", b"\xff\xfe", b"\0\r\n", "😀 中文".encode())


def exports(run: Path, work: Path, kept: Mapping[str, Any]) -> dict[str, Path]:
    """Writes those that `work` lacks, and returns their folders."""
    translator = load_trainable_translator(run)
    ways = {
        "saved_model": translator.export,
        "ctranslate2": lambda path: translator.export(path, format="ctranslate2"),
        "int8": lambda path: translator.export(path, format="ctranslate2", quantization="int8"),
    }
    if any(kept.values()):
        ways["pruned"] = lambda path: translator.prune(**kept).export(path)
    for name, export in ways.items():
        if not (work / name).exists():
            export(work / name)
    return {name: work / name for name in ways}


def quality(run: Path, folders: Mapping[str, Path], sources: list, references: list) -> Result:
    """Scores each at beam 5, and compares CTranslate2's greedy output with the run's."""
    greedy = load_trainable_translator(run).translate(sources, beam_size=1)
    results = {}
    for name, folder in folders.items():
        model = ud.load(folder)
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        scores = corpus_scores(model.translate(sources), [references])
        results[name] = {"bleu": scores["bleu"], "chrf": scores["chrf"], "megabytes": size / 1e6}
        if name in ("ctranslate2", "int8"):
            found = np.array(model.translate(sources, beam_size=1))
            results[name]["same_at_beam_1"] = np.mean(found == np.array(greedy))
    return results


def speed(folders: Mapping[str, Path], sources: list, rounds: int) -> Result:
    """Lets them take turns at the whole file, and at single sentences."""
    models = {name: ud.load(folder) for name, folder in folders.items()}
    rates: dict[str, list] = {name: [] for name in models}
    latencies: dict[str, list] = {name: [] for name in models}
    for model in models.values():
        model.translate(sources[:_SINGLE_SENTENCES])
    for number in range(rounds):
        for name in list(models)[:: -1 if number % 2 else 1]:
            rates[name].append(len(sources) / _seconds(models[name], sources))
            single = [_seconds(models[name], [text]) for text in sources[:_SINGLE_SENTENCES]]
            latencies[name].append(1000 * float(np.median(single)))
    return {
        name: {"sentences_a_second": spread(rates[name]), "latency_ms": spread(latencies[name])}
        for name in models
    }


def _seconds(model: Any, texts: list) -> float:
    start = time.perf_counter()
    model.translate(texts)
    return time.perf_counter() - start


def threads(folder: Path, sources: list) -> Result:
    """Sends mixed requests, some of them bad, from one thread and then from several."""
    loaded = tf.saved_model.load(str(folder))
    generator = random.Random(1)
    texts = [*(source.encode() for source in sources), *_BAD_TEXTS * 50, b"ja " * 1_000_000]

    def request() -> tuple[str, dict[str, tf.Tensor]]:
        text = tf.constant(generator.sample(texts, generator.randint(0, 3)), tf.string)
        name = generator.choice(["serving_default", "n_best", "score", "tokenize", "ids"])
        if name == "ids":
            return name, {"token_ids": tf.constant([[generator.randint(-9, 9000), 7, 3]])}
        if name == "score":  # One in five has sides of unequal length, which is an error.
            return name, {"text": text, "translation": text[int(generator.random() < 0.2) :]}
        return name, {"text": text}

    def ask(request: tuple[str, dict[str, tf.Tensor]]) -> Any:
        try:
            outputs = loaded.signatures[request[0]](**request[1])
        except tf.errors.InvalidArgumentError:
            return None
        return {name: tensor.numpy().tolist() for name, tensor in outputs.items()}

    requests = [request() for _ in range(_REQUESTS)]
    expected = [ask(one) for one in requests]
    found, memory, wave = [], [_resident_mb()], _REQUESTS // _WAVES
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, _REQUESTS, wave):
            found += pool.map(ask, requests[start : start + wave])
            memory.append(_resident_mb())
    return {
        "requests": _REQUESTS,
        "refused": expected.count(None),
        "same_answers": sum(a == b for a, b in zip(found, expected, strict=True)),
        "resident_mb": memory,
    }


def _resident_mb() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    for name in ("run", "source", "target"):
        parser.add_argument(name, type=Path)
    for stack in ("encoder", "decoder"):
        parser.add_argument(f"--{stack}-layers", nargs="+", type=int, help="kept when pruning")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--work", type=Path, default=Path("build/serving"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results/serving.json")
    arguments = parser.parse_args()
    pairs = ud.data.read_parallel(arguments.source, arguments.target).as_numpy_iterator()
    sources, references = ([text.decode() for text in side] for side in zip(*pairs, strict=True))
    kept = {name: getattr(arguments, name) for name in ("encoder_layers", "decoder_layers")}
    folders = exports(arguments.run, arguments.work, kept)
    parts = {
        "quality": lambda: {"kept": kept, **quality(arguments.run, folders, sources, references)},
        "speed": lambda: speed(folders, sources, arguments.rounds),
        "threads": lambda: threads(folders["saved_model"] / "1", sources),
    }
    results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
    for name in arguments.only:
        results[name] = parts[name]()
        print(name, json.dumps(results[name]), flush=True)
        arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
