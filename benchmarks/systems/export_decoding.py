"""An export in a session, as TF Serving loads it, in a process without this package."""

from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the tokenizers' operations)
from turns import JOB, translate_in_turns

session = tf.compat.v1.Session(graph=tf.Graph())
with session.graph.as_default():
    graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], JOB["export"])
signature = graph.signature_def["serving_default"]


def translate(lines: list[str]) -> list[str]:
    feed = {signature.inputs["text"].name: lines}
    return [text.decode() for text in session.run(signature.outputs["translation"].name, feed)]


translate_in_turns(translate, Path(JOB["source"]))
