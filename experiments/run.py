"""Runs the experiments that have no result yet, the most important first."""

import argparse
import gzip
import itertools
import logging
from pathlib import Path
from typing import Any

import keras_unidrop as ud

HERE = Path(__file__).parent
RESULTS = HERE / "results"

_TATOEBA_PAIRS = 10_000
_ONE_SEED = {"seeds": [1]}
_BASELINES = {"studies": ["compare", "tuned"], "residuals": [0.1, 0.2, 0.3]}
_SWEEPS = dict.fromkeys(("feature", "structure", "data"), (0.0, 0.1, 0.2, 0.4))
# By folder, how its settings differ from its data set's.
_CHANGES = {
    "tatoeba_short": {"training": {"epochs": 50}},
    "tatoeba_long": {"training": {"epochs": 200, "validate_every": 500}},
}
# By name, the folder in `RESULTS` and the arguments of `ablate`.
EXPERIMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "tuning": ("tatoeba", {**_BASELINES, **_ONE_SEED}),
    "baselines": ("tatoeba", _BASELINES),
    "parts": ("tatoeba", {"studies": ["add", "remove", "consistency"], **_ONE_SEED}),
    "trec": ("trec", {"studies": ["compare"]}),
    "mrpc": ("mrpc", {"studies": ["compare"]}),
    "features": ("trec", {"studies": ["features"], **_ONE_SEED}),
    "sweeps": ("trec", {"sweeps": _SWEEPS, **_ONE_SEED}),
    "short": ("tatoeba_short", {"studies": ["compare"], **_ONE_SEED}),
    "long": ("tatoeba_long", {"studies": ["compare"]}),
    "weight": ("tatoeba_short", {"sweeps": {"consistency": (0.0, 1.0)}, **_ONE_SEED}),
}


def _files(name: str, data: Path, work: Path) -> tuple[dict[str, Path], Any]:
    """Returns the `data` settings and the test files."""
    if name == "trec":
        return {"train": data / "trec/train_5500.label"}, data / "trec/TREC_10.label"
    if name == "mrpc":
        return {"train": data / "glue/MRPC/train.tsv"}, data / "glue/MRPC/dev.tsv"
    files = {}
    work.mkdir(parents=True, exist_ok=True)
    for side, language in (("source", "de"), ("target", "en")):
        files[side] = work / f"tatoeba.{language}"
        files[f"valid_{side}"] = data / f"tatoeba/valid.{language}.gz"
        with gzip.open(data / f"tatoeba/train.{language}.gz") as lines:
            files[side].write_bytes(b"".join(itertools.islice(lines, _TATOEBA_PAIRS)))
    return files, (data / "tatoeba/test.de.gz", data / "tatoeba/test.en.gz")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.run", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tatoeba/, trec/ and glue/MRPC/")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--work", type=Path, default=Path("build/experiments"))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("keras_unidrop").setLevel(logging.INFO)
    for name in arguments.only:
        folder, options = EXPERIMENTS[name]
        files, test = _files(folder, arguments.data, arguments.work)
        common = HERE / "settings" / f"{folder.partition('_')[0]}.yaml"
        settings = common, {"data": files}, _CHANGES.get(folder, {})
        ud.analysis.ablate(RESULTS / folder, *settings, test=test, jobs=arguments.jobs, **options)


if __name__ == "__main__":
    main()
