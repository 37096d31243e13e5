"""Calling a function in a process of its own, on some of the cores.

A finished run's memory goes back to the system that way, and the caller never claims a GPU.
"""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from keras_unidrop.errors import AblationError, InputError, MissingExtraError
from keras_unidrop.utils.messages import describe

_ENTRY = f"import {__name__} as processes; processes.serve()"


class Call:
    """A started call. Its process saves and ends when this one closes it, or dies."""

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
        """Does the same, and waits."""
        self.interrupt()
        self._process.wait()
        self._folder.cleanup()


def serve() -> None:
    """The other end of `Call`."""
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    logger = logging.getLogger("keras_unidrop")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    file = Path(sys.argv[1])
    function, arguments = pickle.loads(file.read_bytes())
    answer: tuple[type | None, Any]
    try:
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
