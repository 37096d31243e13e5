"""Running an ablation's missing runs side by side."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from keras_unidrop.analysis.ablation import cost, processes
from keras_unidrop.analysis.ablation.folder import RUNS, AblationFolder, Trial
from keras_unidrop.analysis.ablation.studies import Study
from keras_unidrop.errors import AblationError, InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.utils.cores import usable_cores

logger = logging.getLogger(__name__)

Job = Callable[[Trial, Path], tuple[Callable, tuple]]  # Gives a run's function and arguments.

_POLL_SECONDS = 0.2


class Schedule:
    """The runs that some studies lack."""

    def __init__(self, folder: AblationFolder, studies: list[Study], jobs: int) -> None:
        self._folder = folder
        self._studies = studies
        self._jobs = max(1, min(jobs, self._count()))
        self._running: dict[int, tuple[Trial, processes.Call]] = {}
        self._failures: dict[str, str] = {}

    def _count(self) -> int:
        """Includes the further seeds of a candidate that is yet to be chosen."""
        open_ended = [s for s in self._studies if s.candidates and not self._folder.winner(s)]
        return len(self._folder.missing(self._studies)) + sum(len(s.seeds) - 1 for s in open_ended)

    def forecast(self, guess: cost.Cost) -> str:
        """Says how long they will take, from finished runs if there are any."""
        if not (count := self._count()):
            return "All runs have finished."
        trials = [t for study in self._folder.studies() for t in self._folder.trials(study)]
        times = [r["seconds"] / _passes(t) for t in trials if (r := self._folder.result(t))]
        seconds = np.median(times) if times else guess.seconds * self._jobs
        passes = np.mean([_passes(trial) for trial in self._folder.missing(self._studies)])
        minutes = math.ceil(count / self._jobs) * (passes * seconds + cost.OVERHEAD_SECONDS) / 60
        span = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.1f} hours"
        basis = "the finished runs" if times else "the model's size, so only roughly"
        return f"{count} run(s) to go, {self._jobs} at a time: about {span}, going by {basis}."

    def run(self, job: Job, on_result: Callable[[], None]) -> None:
        """Returns when all have ended. One that fails does not stop the others."""
        cores = usable_cores()
        shares = [own.tolist() or cores for own in np.array_split(cores, self._jobs)]
        try:
            while self._fill(job, shares):
                time.sleep(_POLL_SECONDS)
                for slot in [s for s, (_, call) in self._running.items() if call.is_done()]:
                    if self._collect(*self._running.pop(slot)):
                        on_result()
        finally:
            for _, call in self._running.values():
                call.interrupt()
            for _, call in self._running.values():
                call.close()
            if self._running:
                logger.warning("Stopped the runs under way. The same command resumes.")
        if self._failures:
            name, cause = next(iter(self._failures.items()))
            raise AblationError(
                f"{len(self._failures)} run(s) failed. The first was {name}: {cause} The logs "
                f"are in {self._folder.path / RUNS}, and the report covers the other runs."
            )

    def _fill(self, job: Job, shares: Sequence[list[int]]) -> bool:
        """Starts runs in the free slots. Returns whether any is under way."""
        taken = {*self._failures, *(trial.name for trial, _ in self._running.values())}
        waiting = [t for t in self._folder.missing(self._studies) if t.name not in taken]
        waiting.sort(key=_passes, reverse=True)  # A long run at the end would leave cores idle.
        free = [slot for slot in range(self._jobs) if slot not in self._running]
        for slot, trial in zip(free, waiting, strict=False):
            runs = self._folder.path / RUNS
            runs.mkdir(exist_ok=True)
            logger.info("Training %s, seed %d.", trial.arm.label, trial.seed)
            with (runs / f"{trial.name}.log").open("ab") as log:
                call = processes.Call(*job(trial, runs / trial.name), shares[slot], log)
            self._running[slot] = trial, call
        return bool(self._running)

    def _collect(self, trial: Trial, call: processes.Call) -> bool:
        try:
            result = call.answer()
        except (AblationError, InputError) as error:
            logger.warning("%s, seed %d, failed: %s", trial.arm.label, trial.seed, error)
            self._failures[trial.name] = str(error)
            return False
        self._folder.record(trial, result)
        metric = significance.NAMES[self._folder.header["metric"]]
        logger.info(
            "%s, seed %d: validation %s %.2f. %d run(s) to go.",
            *(trial.arm.label, trial.seed, metric, result["validation"], self._count()),
        )
        return True


def _passes(trial: Trial) -> int:
    options = dict(trial.arm.options)
    return (2 if options["consistency"] else 1) * (2 if options.get("adversarial") else 1)
