"""Loads SavedModels as TF Serving does, into a session, and answers requests.

It is a program of its own, which needs TensorFlow and tensorflow-text and nothing of this package.
`tf.saved_model.load` would hide a variable that the graph uses and the export lacks.

    python -P session_runner.py JOBS.json ANSWERS.json

The jobs are a list of `[folder, [[signature, inputs], ...]]`. The answers are a list of lists of
outputs. In strings, a lone surrogate stands for a byte that is not UTF-8.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def as_array(values: Any, dtype: tf.DType) -> np.ndarray:
    """Turns nested lists into what a session or a signature takes."""
    if dtype != tf.string:
        return np.array(values, dtype.as_numpy_dtype)
    return np.array([text.encode(errors="surrogateescape") for text in values], object)


def as_lists(array: np.ndarray) -> Any:
    """Turns an output into what JSON holds."""
    if array.dtype != object:
        return array.tolist()
    texts = [text.decode(errors="surrogateescape") for text in array.ravel()]
    return np.array(texts, object).reshape(array.shape).tolist()


class SessionModel:
    """One SavedModel in a session."""

    def __init__(self, folder: str | Path) -> None:
        import tensorflow_text  # noqa: F401 (registers the tokenizers' operations)

        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.loader.load(self._session, ["serve"], str(folder))
        self.signatures = graph.signature_def

    def answer(self, name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        """Runs one signature on nested lists."""
        signature = self.signatures[name]
        feed = {
            tensor.name: as_array(inputs[key], tf.as_dtype(tensor.dtype))
            for key, tensor in signature.inputs.items()
        }
        outputs = self._session.run({k: v.name for k, v in signature.outputs.items()}, feed)
        return {key: as_lists(array) for key, array in outputs.items()}


def main(jobs: str, answers: str) -> None:
    """Reads one file and writes the other."""
    found = []
    for folder, requests in json.loads(Path(jobs).read_bytes()):
        model = SessionModel(folder)
        found.append([model.answer(*request) for request in requests])
    Path(answers).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
