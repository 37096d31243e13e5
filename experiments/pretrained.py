"""Fine-tunes t5-small on 2,000 Multi30k pairs, English to German, beside what a user might do.

python -m experiments.pretrained DATA ablate        # the default, and the paper's rates
python -m experiments.pretrained DATA untouched
python -m experiments.pretrained DATA scratch
python -m experiments.pretrained DATA transformers  # after `ablate`, for its number of updates

All are scored by greedy search on the cased test split.
"""

import argparse
import itertools
import json
import logging
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras_unidrop as ud
from benchmarks.environments import python_of

RESULTS = Path(__file__).parent / "pretrained_results" / "t5_small.json"

_MODEL, _PREFIX = "google-t5/t5-small", "translate English to German: "
_SIZES = {"train": 2000, "val": 300}
_EPOCHS = 4  # What the default comes to on these pairs. `ablate` wants it named.

Arms = Iterator[tuple[str, ud.Translator, dict[str, Any]]]


def _files(data: Path, work: Path) -> dict[str, Path]:
    found = {}
    for (stem, size), (side, language) in itertools.product(
        _SIZES.items(), (("source", "en"), ("target", "de"))
    ):
        lines = itertools.islice(ud.data.read_lines(data / f"{stem}.{language}.gz"), size)
        found["valid_" * (stem == "val") + side] = path = work / f"{stem}.{language}"
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return found


def _facts(run: Path) -> dict[str, Any]:
    *records, final = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    minutes = round(records[-1]["seconds"] / 60, 1)
    return {"updates": records[-1]["step"], "minutes": minutes, "val_loss": final["val_loss"]}


def ablate(files: dict[str, Path], work: Path) -> Arms:
    settings = {"pretrained": _MODEL, "source_prefix": _PREFIX, "data": files}
    ud.analysis.ablate(work / "ablation", settings, {"training.epochs": _EPOCHS}, seeds=[1], jobs=1)
    for arm, name in (("auto", "plain"), ("on", "unidrop")):  # `auto` keeps T5's own dropouts.
        run = work / "ablation" / "runs" / f"{name}_seed1"
        yield arm, ud.load(run), _facts(run)


def untouched(files: dict[str, Path], work: Path) -> Arms:
    yield "untouched", ud.Translator.from_pretrained(_MODEL, source_prefix=_PREFIX), {}


def scratch(files: dict[str, Path], work: Path) -> Arms:
    yield "scratch", ud.train(work / "scratch", {"data": files}), _facts(work / "scratch")


def transformers(files: dict[str, Path], work: Path) -> Arms:
    updates, start = json.loads(RESULTS.read_text())["auto"]["updates"], time.monotonic()
    job = _MODEL, _PREFIX, files["source"], files["target"], updates, work / "transformers"
    script = Path(__file__).with_name("transformers_fine_tuning.py")
    subprocess.run([python_of("pytorch", work), script, *map(str, job)], check=True)
    facts = {"updates": updates, "minutes": round((time.monotonic() - start) / 60, 1)}
    yield "transformers", ud.Translator.from_pretrained(job[-1], source_prefix=_PREFIX), facts


def main() -> None:
    parts = {part.__name__: part for part in (ablate, untouched, scratch, transformers)}
    parser = argparse.ArgumentParser("python -m experiments.pretrained", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the data sets' folders")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("build/pretrained"))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("keras_unidrop").setLevel(logging.INFO)
    data, work = arguments.data / "multi30k", arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    test = [list(ud.data.read_lines(data / f"test_2016_flickr.{x}.gz")) for x in ("en", "de")]
    for arm, translator, facts in parts[arguments.part](_files(data, work), work):
        facts["test"] = round(translator.evaluate(*test, beam_size=1)["bleu"], 2)
        earlier = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps({**earlier, arm: facts}, indent=1) + "\n")


if __name__ == "__main__":
    main()
