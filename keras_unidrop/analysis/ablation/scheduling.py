"""Running an ablation's missing runs side by side, each in a process of its own."""

import contextlib
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from keras_unidrop.analysis.ablation import worker
from keras_unidrop.analysis.ablation.catalogue import Study
from keras_unidrop.analysis.ablation.folder import RUNS, AblationFolder, Trial
from keras_unidrop.errors import AblationError, InputError, MissingExtraError
from keras_unidrop.evaluation import significance
from keras_unidrop.utils.context import logging_to
from keras_unidrop.utils.machine import usable_cores
from keras_unidrop.utils.messages import describe

logger = logging.getLogger(__name__)

_ENTRY = f"import {__name__} as scheduling; scheduling.serve()"

Job = Callable[[Trial, Path], tuple[Callable, tuple]]  # Gives a run's function and arguments.

_POLL_SECONDS = 0.2


class Call:
    """A call of a function in a process of its own, on some of the cores.

    A finished run's memory goes back to the system that way, and the caller never claims a GPU.
    The process saves and ends when this one closes it, or dies.
    """

    def __init__(
        self, function: Callable, arguments: tuple, cores: Sequence[int], log: IO[bytes]
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._file = Path(self._folder.name, "call")
        self._file.write_bytes(pickle.dumps((function, arguments)))
        environment = {
            "TF_CPP_MIN_LOG_LEVEL": "2",
            # Or the first process would take all of a GPU's memory, and leave the others none.
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TF_NUM_INTRAOP_THREADS": str(len(cores)),
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _ENTRY, self._file],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            process_group=0,  # Or Ctrl-C would reach it twice, and cut its saving short.
        )
        if hasattr(os, "sched_setaffinity"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(self._process.pid, cores)

    def is_done(self) -> bool:
        """Whether the process has ended."""
        return self._process.poll() is not None

    def answer(self) -> Any:
        """Waits. Returns what the function did, or raises its error."""
        try:
            status = self._process.wait()
            if status:
                hint = " Too many runs at once for the memory?" if status == -signal.SIGKILL else ""
                raise AblationError(f"Its process ended with status {status}.{hint}")
            kind, value = pickle.loads(self._file.read_bytes())
        finally:
            self.close()
        if kind is not None:
            raise kind(value)
        return value

    def interrupt(self) -> None:
        """Asks the process to save and end."""
        if self._process.stdin is not None:
            self._process.stdin.close()

    def close(self) -> None:
        """Asks the process to save and end, and waits for that."""
        self.interrupt()
        self._process.wait()
        self._folder.cleanup()


def serve() -> None:
    """Runs in a `Call`'s process: calls the function, and writes its answer or its error."""
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    file = Path(sys.argv[1])
    function, arguments = pickle.loads(file.read_bytes())
    answer: tuple[type | None, Any]
    try:
        with logging_to(logging.StreamHandler()):
            answer = None, function(*arguments)
    except (InputError, MissingExtraError) as error:
        answer = InputError, str(error)
    except Exception as error:
        traceback.print_exc()
        answer = AblationError, describe(error).removesuffix(" (--verbose shows the traceback)")
    file.write_bytes(pickle.dumps(answer))


def _end_with_the_caller() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


class Schedule:
    """The runs that some studies lack."""

    def __init__(self, folder: AblationFolder, studies: list[Study], jobs: int) -> None:
        self._folder = folder
        self._studies = studies
        self._jobs = max(1, min(jobs, self._count()))
        self._running: dict[int, tuple[Trial, Call]] = {}
        self._failures: dict[str, str] = {}

    def _count(self) -> int:
        """Includes the further seeds of a candidate that is yet to be chosen."""
        open_ended = [s for s in self._studies if s.candidates and not self._folder.winner(s)]
        return len(self._folder.missing(self._studies)) + sum(len(s.seeds) - 1 for s in open_ended)

    def forecast(self, guess: worker.Cost) -> str:
        """Says how long they will take, from finished runs if there are any."""
        if not (count := self._count()):
            return "All runs have finished."
        trials = [t for study in self._folder.studies() for t in self._folder.trials(study)]
        times = [r["seconds"] / _passes(t) for t in trials if (r := self._folder.result(t))]
        seconds = np.median(times) if times else guess.seconds * self._jobs
        passes = np.mean([_passes(trial) for trial in self._folder.missing(self._studies)])
        minutes = math.ceil(count / self._jobs) * (passes * seconds + worker.OVERHEAD_SECONDS) / 60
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
                call = Call(*job(trial, runs / trial.name), shares[slot], log)
            self._running[slot] = trial, call
        return bool(self._running)

    def _collect(self, trial: Trial, call: Call) -> bool:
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
