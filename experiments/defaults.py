"""Sets the default recipe against what a user would try instead. One call makes one run.

python -m experiments.defaults DATA             # lists the runs that have no result
python -m experiments.defaults DATA tatoeba/auto_seed1
"""

import argparse
import csv
import functools
import gzip
import itertools
import json
import logging
import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

import keras_unidrop as ud
from experiments import baselines
from keras_unidrop.data.examples import as_list
from keras_unidrop.dropout.rates import GROUPS

RESULTS = Path(__file__).parent / "default_results"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"

Files = dict[str, Any]  # `data` settings, and the test files under "test".


class Comparison(NamedTuple):
    """One data set and budget. An arm is further settings, or a function in `baselines`."""

    title: str
    files: Callable[[Path, Path], Files]
    settings: dict[str, Any]
    arms: dict[str, Any]
    seeds: tuple[int, ...] = (1,)
    bleu_tokenizer: str = "13a"
    first_seed_only: tuple[str, ...] = ()  # Arms that lost the tuning on the first seed.


def parallel_files(folder: str, stems: str, languages: str, first: int | None = None) -> Callable:
    def files(data: Path, work: Path) -> Files:
        train, valid, test = (
            [data / folder / f"{stem}.{language}.gz" for language in languages.split()]
            for stem in stems.split()
        )
        for side, path in enumerate(train if first else ()):
            train[side] = work / path.stem
            with gzip.open(path) as lines:
                train[side].write_bytes(b"".join(itertools.islice(lines, first)))
        names = ("source", "target", "valid_source", "valid_target")
        return {**dict(zip(names, train + valid, strict=True)), "test": test}

    return files


def _labelled(
    train: str, test: str | None, sample: int = 0, per_class: int = 0, **layout: str
) -> Callable:
    """Without `test`, a run is scored on the training file's texts that the sample left out."""

    def files(data: Path, work: Path) -> Files:
        whole = as_list(ud.data.read_labelled(data / train, **layout))
        used = sampled(whole, sample, per_class) if sample or per_class else whole
        if test:
            scored = as_list(ud.data.read_labelled(data / test, **layout))
        else:
            seen = {tuple(texts) for texts, _ in used}
            scored = [row for row in whole if tuple(row[0]) not in seen]
        return {
            "train": written(used, work / "train.csv"),
            "test": written(scored, work / "test.csv"),
        }

    return files


def written(rows: list, path: Path) -> Path:
    """Writes labelled examples as a CSV file, and returns its path."""
    columns = ["text"] if len(rows[0][0]) == 1 else ["sentence1", "sentence2"]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*columns, "label"], *([*x, y] for x, y in rows)])
    return path


def _joined_pairs(data: Path, work: Path) -> Files:
    """Joins each text of Banking77 with one other, into a text that has the labels of both."""
    found = {}
    for name, path in zip(("train", "test"), BANKING, strict=True):
        rows = as_list(ud.data.read_labelled(data / path))
        rows = sampled(rows, len(rows), 0)
        found[name] = work / f"{name}.jsonl"
        with found[name].open("w", encoding="utf-8") as file:
            for ((first,), a), ((second,), b) in zip(rows[::2], rows[1::2], strict=False):
                print(
                    json.dumps({"text": f"{first} {second}", "labels": sorted({a, b})}), file=file
                )
    return found


def sampled(rows: list, sample: int, per_class: int) -> list:
    rows = random.Random(1).sample(rows, len(rows))
    if sample:
        return rows[:sample]
    labels = dict.fromkeys(label for _, label in rows)
    return [row for label in labels for row in [r for r in rows if r[1] == label][:per_class]]


TATOEBA = "tatoeba", "train valid test", "de en"
BANKING = "banking77/train.csv", "banking77/test.csv"
TREC = "trec/train_5500.label", "trec/TREC_10.label"
TREC_LAYOUT: dict[str, Any] = {"label": "coarse", "encoding": "latin-1"}
_AUTO, _OFF = {"auto": {}}, {"off": {"unidrop": "off"}}
# A plain classifier also goes without the two linear models that the default fits at the end.
_PLAIN_CLASSIFIER = {"unidrop": "off", "training.ngrams": False, "training.refit_head": False}
_PLAIN = {"off": _PLAIN_CLASSIFIER}
_NO_NGRAMS = {"no-ngrams": {"training.ngrams": False}}
_HEADS = {
    "random-head": {**_PLAIN_CLASSIFIER, "training.fit_head": False},
    "fitted-head": {**_PLAIN_CLASSIFIER, "training.fit_head": True},
    "adversarial": {**_PLAIN_CLASSIFIER, "training.fit_head": True, "training.adversarial": 0.5},
}
_TUNED = {f"residual-{r}": {"unidrop": "off", "unidrop.residual": r} for r in (0.2, 0.3)}
_FEATURE_RATES = {f"unidrop.{name}": 0.1 for name in GROUPS["feature"]}
_FEATURE_DROPOUT = {"feature-dropout": {"unidrop": "auto", **_FEATURE_RATES}}
_FROZEN = {"frozen": functools.partial(baselines.frozen_encoder, MINILM)}
_TFIDF = {"tf-idf": baselines.tf_idf}
_FINE_TUNING = {"pretrained": MINILM}
_THREE_SEEDS = 1, 2, 3
# The comparisons of dropouts leave out the added copy examples, and translate each line whole.
TEXT_AS_IT_IS = {"data.copy": False, "data.split_sentences": False}

COMPARISONS = {
    "tatoeba": Comparison(
        "All of Tatoeba, 20 minutes",
        parallel_files(*TATOEBA),
        {"training.minutes": 20},
        _AUTO | _OFF,
    ),
    "tatoeba_10k": Comparison(
        "10,000 of its pairs, 10,000 updates",
        parallel_files(*TATOEBA, first=10_000),
        {
            "data.vocabulary_size": 2000,
            "training": {"steps": 10_000, "validate_every": 1000, "monitor": "val_bleu"},
        },
        _AUTO | _FEATURE_DROPOUT | _OFF | _TUNED,
        _THREE_SEEDS,
        first_seed_only=("residual-0.3",),
    ),
    "iwslt": Comparison(
        "46,990 pairs of IWSLT14, 60 minutes",
        parallel_files("iwslt14_sample", "train valid test", "de en"),
        {"training.minutes": 60},
        _AUTO | _OFF | {"on": {"unidrop": "on"}},
        bleu_tokenizer="none",
    ),
    "multi30k": Comparison(
        "Multi30k, English to German, `tiny`, 145 minutes of 2 cores",
        parallel_files("multi30k/tok", "train val test_2016_flickr", "en de"),
        {"preset": "tiny", "training.minutes": 145},
        _AUTO,
        bleu_tokenizer="none",
    ),
    "banking77": Comparison(
        "Banking77, MiniLM", _labelled(*BANKING), _FINE_TUNING, _AUTO | _PLAIN | _FROZEN | _TFIDF
    ),
    "mrpc": Comparison(
        "MRPC, MiniLM, 3 epochs",
        _labelled("glue/MRPC/train.tsv", "glue/MRPC/dev.tsv"),
        {**_FINE_TUNING, "training.epochs": 3},
        _AUTO | _PLAIN,
        _THREE_SEEDS,
    ),
    "banking77_10": Comparison(
        "Banking77, 10 a class, MiniLM",
        _labelled(*BANKING, per_class=10),
        _FINE_TUNING,
        _AUTO | _PLAIN | _FROZEN,
        _THREE_SEEDS,
    ),
    "banking77_10_mpnet": Comparison(
        "Banking77, 10 a class, MPNet",
        _labelled(*BANKING, per_class=10),
        {"pretrained": MPNET},
        _AUTO | {"frozen": functools.partial(baselines.frozen_encoder, MPNET)},
    ),
    "trec_500": Comparison(
        "500 of TREC, MiniLM",
        _labelled(*TREC, sample=500, **TREC_LAYOUT),
        _FINE_TUNING,
        _AUTO | _PLAIN | _FROZEN,
        _THREE_SEEDS,
    ),
    "sst2_1000": Comparison(
        "1,000 of SST-2, MiniLM",
        _labelled("sst2/stsa.binary.train", "sst2/stsa.binary.test", sample=1000),
        _FINE_TUNING,
        _AUTO | _PLAIN | _FROZEN,
        _THREE_SEEDS,
    ),
    # The same three samples, scored without a test split, to choose between recipes.
    "banking77_10_rest": Comparison(
        "Banking77, 10 a class",
        _labelled(BANKING[0], None, per_class=10),
        _FINE_TUNING,
        _AUTO | _HEADS,
    ),
    "trec_500_rest": Comparison(
        "500 of TREC",
        _labelled(TREC[0], None, sample=500, **TREC_LAYOUT),
        _FINE_TUNING,
        _AUTO | _HEADS,
    ),
    "sst2_1000_rest": Comparison(
        "1,000 of SST-2",
        _labelled("sst2/stsa.binary.train", None, sample=1000),
        _FINE_TUNING,
        _AUTO | _HEADS,
    ),
    "trec_scratch": Comparison(
        "TREC from scratch",
        _labelled(*TREC, **TREC_LAYOUT),
        {},
        _AUTO | _NO_NGRAMS | _PLAIN | _TFIDF,
    ),
    "banking77_scratch": Comparison(
        "Banking77 from scratch",
        _labelled(*BANKING),
        {},
        _AUTO | _NO_NGRAMS | _PLAIN | _TFIDF,
    ),
    "banking77_joined": Comparison(
        "Its texts joined in twos, multi-label (micro F1)",
        _joined_pairs,
        {},
        _AUTO | {"tf-idf": baselines.tf_idf_for_each_label},
    ),
}


def run_names(comparisons: dict[str, Comparison]) -> list[str]:
    """Returns every run's name. The baselines draw nothing at random, so they run once."""
    return [
        f"{name}/{arm}_seed{seed}"
        for name, comparison in comparisons.items()
        for seed in comparison.seeds
        for arm, settings in comparison.arms.items()
        if seed == 1 or not (callable(settings) or arm in comparison.first_seed_only)
    ]


def _history(run: Path) -> list[dict[str, float]]:
    path = run / "metrics.jsonl"
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return [record for record in records if not record.get("final")]


def _run(comparison: Comparison, name: str, data: Path, work: Path) -> dict[str, Any]:
    arm, _, seed = name.partition("/")[2].rpartition("_seed")
    work.mkdir(parents=True, exist_ok=True)
    files = comparison.files(data, work)
    test, settings = files.pop("test"), comparison.arms[arm]
    if callable(settings):
        start = time.process_time()
        score = settings(files["train"], test)
        return {"test": round(score, 2), "cpu_seconds": round(time.process_time() - start)}
    text = TEXT_AS_IT_IS if "source" in files else {}
    sources = comparison.settings, text, {"data": files, "seed": int(seed)}, settings
    train = ud.runs.train if "source" in files else ud.runs.train_classifier
    earlier_seconds = max((row["seconds"] for row in _history(work / "run")), default=0)
    model = train(work / "run", *sources)
    result: dict[str, Any] = {"cpu_seconds": round(earlier_seconds + time.process_time())}
    if "source" in files:
        splits = {"validation": (files["valid_source"], files["valid_target"]), "test": test}
        for split, paths in splits.items():
            sides = (list(ud.data.read_lines(path)) for path in paths)
            scores = model.evaluate(*sides, tokenize=comparison.bleu_tokenizer)
            result[split] = round(scores["bleu"], 2)
    else:
        examples = as_list(ud.data.read_labelled(test))
        scores = model.evaluate(examples)
        result["test"] = round(100 * scores["micro_f1" if model.thresholds else "accuracy"], 2)
        if model.thresholds:
            texts = [texts for texts, _ in examples]
            answers = model.classify(texts), ud.load(model.export(work / "export")).classify(texts)
            result["macro_f1"] = round(100 * scores["macro_f1"], 2)
            result["export_differs"] = sum(a != b for a, b in zip(*answers, strict=True))
    config = yaml.safe_load((work / "run/config.yaml").read_text())
    history = _history(work / "run")
    return {
        **result,
        "cores": len(os.sched_getaffinity(0)),
        **{section: config[section] for section in ("unidrop", "training")},
        "history": [{key: round(value, 4) for key, value in row.items()} for row in history],
    }


def main(comparisons: dict[str, Comparison], results: Path, module: str, description: str) -> None:
    """Makes the run that the command line names, or lists those that are missing."""
    names = run_names(comparisons)
    parser = argparse.ArgumentParser(f"python -m experiments.{module}", description=description)
    parser.add_argument("data", type=Path, help="a folder with the data sets' folders")
    parser.add_argument("run", nargs="?", choices=names, metavar="RUN")
    parser.add_argument("--work", type=Path, default=Path("build", module))
    parser.add_argument("--results", type=Path, default=results)
    arguments = parser.parse_args()
    if arguments.run is None:
        print(*(n for n in names if not (arguments.results / f"{n}.json").exists()), sep="\n")
        return
    logging.basicConfig(format="%(message)s")
    logging.getLogger("keras_unidrop").setLevel(logging.INFO)
    comparison = comparisons[arguments.run.partition("/")[0]]
    result = _run(comparison, arguments.run, arguments.data, arguments.work / arguments.run)
    path = arguments.results / f"{arguments.run}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    main(COMPARISONS, RESULTS, "defaults", __doc__)
