"""An ablation's folder: what was asked for, and a small file for each finished run."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from keras_unidrop import migration
from keras_unidrop.analysis.ablation.studies import Arm, Catalogue, Requests, Study, merged
from keras_unidrop.errors import InputError
from keras_unidrop.runs.identity import check_same, with_defaults
from keras_unidrop.storage import run_folder
from keras_unidrop.utils.files import read_header, write_atomically

FORMAT_VERSION = 3
HEADER = "ablation.json"
RESULTS = "results"
RUNS = "runs"

Result = dict[str, Any]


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
