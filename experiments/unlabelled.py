"""Measures what unlabelled and monolingual text gain. One call makes or resumes one run.

python -m experiments.unlabelled DATA             # lists the runs that have no result
python -m experiments.unlabelled DATA trec_200_spare/auto_seed1

A name with `_spare` is scored on 1,500 training texts that are neither labelled nor in the pool.
Those runs are for choosing settings.
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras_unidrop as ud
from experiments import defaults
from experiments.defaults import Comparison, Files
from keras_unidrop.data.examples import as_list

RESULTS = Path(__file__).parent / "unlabelled_results"

_SPARE_TEXTS, _PAIRS, _MONOLINGUAL_LINES = 1500, 10_000, 50_000
_SST2 = "sst2/stsa.binary.train", "sst2/stsa.binary.test"
_SAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "banking77_5": ("Banking77, 5 a class", {"paths": defaults.BANKING, "per_class": 5}),
    "sst2_200": ("200 of SST-2", {"paths": _SST2, "sample": 200}),
    "trec_200": ("200 of TREC", {"paths": defaults.TREC, "sample": 200, **defaults.TREC_LAYOUT}),
}


def _with_pool(
    paths: tuple[str, str],
    sample: int = 0,
    per_class: int = 0,
    spare: bool = False,
    skewed: bool = False,
    **layout: str,
) -> Callable:
    """The pool is the rest of the training file, without its labels."""

    def files(data: Path, work: Path) -> Files:
        whole, scored = (as_list(ud.data.read_labelled(data / path, **layout)) for path in paths)
        used = defaults.sampled(whole, sample, per_class)
        seen = {texts for texts, _ in used}
        rest = defaults.sampled([row for row in whole if row[0] not in seen], len(whole), 0)
        if spare:
            scored = rest[:_SPARE_TEXTS]
            seen = {texts for texts, _ in scored}
            rest = [row for row in rest if row[0] not in seen]
        pool = _skewed(rest, data) if skewed else [text for (text,), _ in rest]
        (work / "pool.txt").write_text("".join(f"{text}\n" for text in pool), "utf-8")
        return {
            "train": defaults.written(used, work / "train.csv"),
            "test": defaults.written(scored, work / "test.csv"),
            "unlabelled": work / "pool.txt",
        }

    return files


def _skewed(rows: list, data: Path) -> list[str]:
    """Makes every second class five times rarer, and a fifth of all texts TREC's questions."""
    rare = set(sorted({label for _, label in rows})[::2])
    kept = [text for i, ((text,), label) in enumerate(rows) if label not in rare or i % 5 == 0]
    foreign = as_list(ud.data.read_labelled(data / defaults.TREC[0], **defaults.TREC_LAYOUT))
    return kept + [text for (text,), _ in foreign[: len(kept) // 4]]


def _tatoeba_with(side: str, language: str) -> Callable:
    """The monolingual lines are one side of the pairs that follow the first 10,000."""

    def files(data: Path, work: Path) -> Files:
        lines = ud.data.read_lines(data / f"tatoeba/train.{language}.gz")
        further = itertools.islice(lines, _PAIRS, _PAIRS + _MONOLINGUAL_LINES)
        (work / "further.txt").write_text("".join(f"{line}\n" for line in further), "utf-8")
        pairs = defaults.parallel_files(*defaults.TATOEBA, first=_PAIRS)(data, work)
        return {**pairs, f"monolingual_{side}": work / "further.txt"}

    return files


_MINILM = {"pretrained": defaults.MINILM}
_WITH_AND_WITHOUT = {"auto": {}, "no-pool": {"data.unlabelled": None}}
_ARMS = {**_WITH_AND_WITHOUT, "own-dropout": {"unidrop": "off"}}
_TRANSLATION = {"data.vocabulary_size": 2000, "training.minutes": 22}
_SEEDS = 1, 2, 3

COMPARISONS = {
    **{
        f"{name}_spare": Comparison(title, _with_pool(**how, spare=True), _MINILM, _ARMS)
        for name, (title, how) in _SAMPLES.items()
    },
    **{
        name: Comparison(title, _with_pool(**how), _MINILM, _ARMS, _SEEDS)
        for name, (title, how) in _SAMPLES.items()
    },
    "banking77_10": Comparison(
        "Banking77, 10 a class",
        _with_pool(defaults.BANKING, per_class=10),
        _MINILM,
        _WITH_AND_WITHOUT,
        _SEEDS,
    ),
    "banking77_5_skewed": Comparison(
        "Banking77, 5 a class, with a skewed pool",
        _with_pool(defaults.BANKING, per_class=5, skewed=True),
        _MINILM,
        _WITH_AND_WITHOUT,
    ),
    "tatoeba_english": Comparison(
        "10,000 Tatoeba pairs and 50,000 English sentences",
        _tatoeba_with("target", "en"),
        _TRANSLATION,
        {"auto": {}, "no-pool": {"data.monolingual_target": None}},
    ),
    "tatoeba_german": Comparison(
        "10,000 Tatoeba pairs and 50,000 German sentences",
        _tatoeba_with("source", "de"),
        _TRANSLATION,
        {"auto": {}},
    ),
}

if __name__ == "__main__":
    defaults.main(COMPARISONS, RESULTS, "unlabelled", __doc__)
