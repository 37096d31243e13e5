"""An ablation's folder: what was asked for, each finished run's result, and their summary."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from keras_unidrop import migration
from keras_unidrop.analysis.ablation.catalogue import Arm, Catalogue, Requests, Study, merged
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.evaluation.translation import bleu_signature
from keras_unidrop.runs.training_run import check_same, with_defaults
from keras_unidrop.storage import run_folder
from keras_unidrop.utils.files import read_header, write_atomically

FORMAT_VERSION = 3
HEADER = "ablation.json"
RESULTS = "results"
RUNS = "runs"

Result = dict[str, Any]

Summary = dict[str, Any]

_DESCRIPTION = ("task", "metric", "scored_on", "examples", "steps", "settings")


class Trial(NamedTuple):
    """One run of an ablation."""

    arm: Arm
    seed: int

    @property
    def name(self) -> str:
        """The name of its run folder and of its result."""
        return f"{self.arm.name}_seed{self.seed}"


def started_header(path: Path) -> dict[str, Any] | None:
    """Returns the header of an ablation that has a result or a checkpoint."""
    if not (path / HEADER).exists():
        return None
    header = migration.lift_ablation(read_header(path / HEADER, FORMAT_VERSION))
    has_started = any(path.glob(f"{RESULTS}/*.json")) or any(path.glob(f"{RUNS}/*/*/latest.npz"))
    return header if has_started else None


class AblationFolder:
    """Reads the header and the results. It needs neither the data nor the run folders."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header = migration.lift_ablation(read_header(path / HEADER, FORMAT_VERSION))
        self.catalogue = Catalogue.of(self.header)
        self._results: dict[str, Result] = {}

    @classmethod
    def take(cls, path: Path, description: dict[str, Any], requests: Requests) -> Self:
        """Starts an ablation, or adds the requests to the same one if it has got anywhere."""
        if (path / HEADER).exists():
            if stored := started_header(path):
                earlier = with_defaults(stored["task"], stored["settings"])
                check_same(path, "ablation", earlier, description["settings"])
                requests = merged(stored["studies"], requests)
        elif not run_folder.is_unused(path):
            raise InputError(f"{path} exists and is not an ablation. Choose another --out.")
        header = {"format_version": FORMAT_VERSION, **description, "studies": requests}
        write_atomically(path / HEADER, json.dumps(header, indent=1) + "\n")
        return cls(path)

    def studies(self, requests: Requests | None = None) -> list[Study]:
        """Returns those of one call, or all that were ever asked for."""
        every = self.header["studies"]
        chosen = dict(every if requests is None else requests)
        if "tuned" in chosen:  # The same seed picks the winner in every call.
            seeds = dict.fromkeys([every["tuned"]["seeds"][0], *chosen["tuned"]["seeds"]])
            chosen["tuned"] = {**chosen["tuned"], "seeds": [*seeds]}
        return self.catalogue.studies(chosen)

    def result(self, trial: Trial) -> Result | None:
        """Returns a finished run's result."""
        path = self.path / RESULTS / f"{trial.name}.json"
        if trial.name not in self._results and path.exists():
            self._results[trial.name] = read_header(path, FORMAT_VERSION)
        return self._results.get(trial.name)

    def record(self, trial: Trial, result: Result) -> None:
        """Writes a run's result."""
        whole = {
            "format_version": FORMAT_VERSION,
            "seed": trial.seed,
            **trial.arm.settings(),
            **result,
        }
        text = json.dumps(whole, separators=(",", ":")) + "\n"
        write_atomically(self.path / RESULTS / f"{trial.name}.json", text)

    def winner(self, study: Study) -> Arm | None:
        """Returns the candidate that validates best, once all have run."""
        scores = {}
        for arm in study.candidates:
            if (result := self.result(Trial(arm, study.seeds[0]))) is None:
                return None
            scores[arm] = result["validation"]
        return max(scores, key=scores.__getitem__, default=None)

    def trials(self, study: Study) -> list[Trial]:
        """Returns a study's runs, seed by seed, as far as they are known yet."""
        winner = self.winner(study)
        return [
            Trial(arm, seed)
            for seed in study.seeds
            for arm in study.arms
            if seed == study.seeds[0] or arm == winner or arm not in study.candidates
        ]

    def missing(self, studies: list[Study]) -> list[Trial]:
        """Returns the studies' runs that have no result, each once."""
        wanted = {trial.name: trial for study in studies for trial in self.trials(study)}
        return [trial for trial in wanted.values() if self.result(trial) is None]


def summarise(folder: AblationFolder) -> Summary:
    """Returns what `results.json` holds. Runs that have not finished count as `missing`."""
    studies = folder.studies()
    return {
        "format_version": FORMAT_VERSION,
        **{name: folder.header[name] for name in _DESCRIPTION},
        **_signature(folder.header),
        "missing": len(folder.missing(studies)),
        "best": _best(folder, studies),
        "studies": {study.name: _study(folder, study) for study in studies},
    }


def _signature(header: dict[str, Any]) -> dict[str, str]:
    """Returns BLEU's, for a translator."""
    tokenize = header["settings"].get("training.bleu_tokenize")
    return {"signature": bleu_signature(tokenize)} if tokenize else {}


def _results(folder: AblationFolder, arm: Arm, seeds: Sequence[int]) -> dict[int, Result]:
    found = {seed: folder.result(Trial(arm, seed)) for seed in seeds}
    return {seed: result for seed, result in found.items() if result is not None}


class Gain(NamedTuple):
    """One arm's score less another's, and on how many seeds."""

    difference: significance.Difference
    seeds: int


def gain(folder: AblationFolder, arm: Arm, other: Arm, seeds: Sequence[int]) -> Gain | None:
    """Tests one arm against another, on those of the seeds that both have finished."""
    own, theirs = (_results(folder, each, seeds) for each in (arm, other))
    if not (shared := [seed for seed in own if seed in theirs]):
        return None
    sides = (np.array([side[seed]["terms"] for seed in shared]) for side in (own, theirs))
    return Gain(significance.paired_bootstrap(folder.header["metric"], *sides), len(shared))


def _study(folder: AblationFolder, study: Study) -> dict[str, Any]:
    rows = []
    for index, arm in enumerate(study.arms):
        if not (own := _results(folder, arm, study.seeds)):
            continue
        row = {"label": arm.label, "arm": arm.name, "seeds": [*own], **_figures([*own.values()])}
        if study.values:
            row["value"] = study.values[index]
        if study.candidates:
            row["chosen"] = arm == folder.winner(study)
        if arm.name != study.reference.name and (
            found := gain(folder, arm, study.reference, study.seeds)
        ):
            row["difference"] = found.difference._asdict()
        rows.append(row)
    return {"title": study.title, "reference": study.reference.label, "rows": rows}


def _figures(results: Sequence[Result]) -> dict[str, Any]:
    curves = [result["curves"] for result in results]
    return {
        "score": _spread([result["score"] for result in results]),
        "validation": _spread([result["validation"] for result in results]),
        "lowest_val_loss": _spread([min(curve["val_loss"]) for curve in curves]),
        "curves": {
            name: np.mean([curve[name] for curve in curves], axis=0).tolist()
            for name in ("step", "loss", "val_loss")
        },
    }


def _spread(values: list[float]) -> dict[str, Any]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "deviation": deviation, "values": values}


def _best(folder: AblationFolder, studies: Sequence[Study]) -> dict[str, Any] | None:
    """Each arm challenges the best so far, on the validation scores of the seeds that both have."""
    seeds = sorted({seed for study in studies for seed in study.seeds})
    arms = {
        arm.name: arm
        for study in studies[::-1]
        for arm in study.arms
        if arm not in study.candidates or folder.winner(study) in (arm, None)
    }
    found = {arm: own for arm in arms.values() if (own := _results(folder, arm, seeds))}
    if not found:
        return None

    def validation(arm: Arm, rival: Arm) -> float:
        shared = [seed for seed in found[arm] if seed in found[rival]] or found[arm]
        return float(np.mean([found[arm][seed]["validation"] for seed in shared]))

    best, *others = sorted(found, key=lambda arm: -len(found[arm]))
    for arm in others:
        if validation(arm, best) > validation(best, arm):
            best = arm
    return {
        "label": best.label,
        "arm": best.name,
        "validation": validation(best, best),
        "seeds": [*found[best]],
        **best.settings(),
    }
