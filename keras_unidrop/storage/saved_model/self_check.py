"""Trying a new SavedModel in a fresh process, before a server can see it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.errors import ExportError
from keras_unidrop.storage.saved_model import session_runner

Inputs = Mapping[str, Any]
Job = tuple[Path, Sequence[tuple[str, Inputs]]]

_TOLERANCE = 1e-3


def run_in_sessions(jobs: Sequence[Job], python: str | Path | None = None) -> list[list[dict]]:
    """Has `session_runner` answer the jobs in a new process, by default of this interpreter."""
    with tempfile.TemporaryDirectory() as folder:
        given, answers = Path(folder, "jobs.json"), Path(folder, "answers.json")
        given.write_text(json.dumps([[str(path), requests] for path, requests in jobs]))
        process = subprocess.run(
            [python or sys.executable, "-P", session_runner.__file__, given, answers],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if process.returncode:
            cause = " ".join(process.stderr.decode(errors="replace").split())[-400:]
            raise ExportError(
                f"The export does not run in a new process (status {process.returncode}), so it "
                f"was not kept: ...{cause}"
            )
        return json.loads(answers.read_bytes())


def check_answers(
    folder: Path,
    signatures: Mapping[str, Callable],
    requests: Mapping[str, Mapping[str, tf.Tensor]],
) -> None:
    """Raises unless the folder answers each signature's request as the function in memory does."""
    listed = [(name, _as_lists(inputs)) for name, inputs in requests.items()]
    (answers,) = run_in_sessions([(folder, listed)])
    for (name, inputs), answer in zip(requests.items(), answers, strict=True):
        with tf.device("CPU"):  # As in the other process, so that both round alike.
            expected = _as_lists(signatures[name](*inputs.values()))
        for key, values in expected.items():
            if not _agree(np.array(answer[key]), np.array(values)):
                raise ExportError(
                    f"The export was not kept: in a new process, `{key}` of its signature `{name}` "
                    f"is {str(answer[key])[:200]}, and the model gives {str(values)[:200]}."
                )


def _as_lists(tensors: Mapping[str, tf.Tensor]) -> dict[str, Any]:
    return {key: session_runner.as_lists(tensor.numpy()) for key, tensor in tensors.items()}


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape == expected.shape and expected.dtype.kind == "f":
        return np.allclose(found, expected, _TOLERANCE, _TOLERANCE)
    return np.array_equal(found, expected)
