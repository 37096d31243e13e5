"""Our export, raw text in and out."""

from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the tokenizer's operations)
from turns import JOB, translate_in_turns

model = tf.saved_model.load(JOB["export"])


def translate(lines: list[str]) -> list[str]:
    found = model.signatures["serving_default"](text=tf.constant(lines))
    return [text.decode() for text in found["translation"].numpy()]


translate_in_turns(translate, Path(JOB["corpus"], "test.de"))
