"""Checking a SavedModel: by the operations in its graph, and by running it in a fresh process."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

# TensorFlow publishes no other reader for this file.
from tensorflow.core.protobuf import saved_model_pb2

from keras_unidrop.errors import ExportError, InputError
from keras_unidrop.storage.saved_model import session_runner

GRAPH_FILE = "saved_model.pb"

# Operations that reach outside the graph: to Python, files, the terminal or the network.
_REACHING_OUT = re.compile(
    r"PyFunc|File|Reader|Writer|Dataset|Print|Debug|Rpc|Send|Recv|Collective|Summary|Xla|Abort"
    r"|ImmutableConst|Save|MergeV2|Restore|LoadAndRemap|VocabRemapping"
)
# Every SavedModel has these, in the two functions that save and restore its variables.
_SAVER_OPERATIONS = {"SaveV2", "RestoreV2", "MergeV2Checkpoints", "ShardedFilename"}
_SAVER_FUNCTION = re.compile(r"__inference__traced_(save|restore)_\d+")
# TF Serving links TensorFlow's own operations, and these of tensorflow-text's among others.
_LINKED_TEXT_OPERATIONS = re.compile(
    r"Sentencepiece\w*Op|WordpieceTokenizeWithOffsets|NormalizeUTF8"
)

Inputs = Mapping[str, Any]
Job = tuple[Path, Sequence[tuple[str, Inputs]]]

_TOLERANCE = 1e-3


def nodes(folder: Path) -> Iterator[Any]:
    """Yields the graph's operations, without those that save and restore it."""
    try:
        model = saved_model_pb2.SavedModel.FromString((folder / GRAPH_FILE).read_bytes())
    except DecodeError as error:
        raise InputError(f"{folder / GRAPH_FILE} is damaged.") from error
    for meta_graph in model.meta_graphs:
        yield from meta_graph.graph_def.node
        for function in meta_graph.graph_def.library.function:
            is_saver = _SAVER_FUNCTION.fullmatch(function.signature.name)
            yield from (
                n for n in function.node_def if not (is_saver and n.op in _SAVER_OPERATIONS)
            )


def operations(folder: Path) -> set[str]:
    """Returns the types of those operations."""
    return {node.op for node in nodes(folder)}


def check_inert(folder: Path) -> None:
    """Refuses a graph that calls Python or touches files, as none of our exports does."""
    if unsafe := sorted(filter(_REACHING_OUT.search, operations(folder))):
        raise InputError(
            f"{folder} was not loaded: its graph holds {', '.join(unsafe)}, which can reach "
            "outside the model. keras_unidrop exports no such operation."
        )


def server_operations() -> set[str]:
    """Returns TensorFlow's own operations in the server, which is older than our TensorFlow."""
    _, names = Path(__file__).with_name("server_operations.txt").read_text().split("\n", 1)
    return set(names.split())


def check_servable(folder: Path) -> None:
    """Refuses a graph that a stock TF Serving cannot run, or whose answers are random."""
    known = server_operations()
    unfit = [
        kind
        for kind in sorted(operations(folder))
        if not (kind in known or _LINKED_TEXT_OPERATIONS.fullmatch(kind))
        or _REACHING_OUT.search(kind)
        or "Random" in kind
    ]
    if b"_XlaMustCompile" in (folder / GRAPH_FILE).read_bytes():  # The server's XLA is off.
        unfit.append("a function that needs XLA")
    if unfit:
        raise ExportError(
            f"The export was not kept: its graph holds {', '.join(unfit)}, which is not for "
            "TF Serving."
        )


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
