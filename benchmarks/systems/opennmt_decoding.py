"""OpenNMT-tf's export of our weights. It gets subwords, sorted by length, in batches."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import opennmt
import opennmt_model
import tensorflow as tf
from turns import JOB, translate_in_turns

BATCH_SENTENCES = 64
folder = Path(JOB["folder"])


def variables(model: opennmt.models.Model) -> Iterator[tf.Variable]:
    yield model.features_inputter.embedding
    for stack in (model.encoder, model.decoder):
        yield stack.position_encoder.embedding
        parts = []
        for layer in stack.layers:
            for wrapper in (layer.self_attention, *getattr(layer, "attention", ()), layer.ffn):
                names = [f"linear_{name}" for name in ("queries", "keys", "values", "output")]
                names = ["inner", "outer"] if wrapper is layer.ffn else names
                parts += [getattr(wrapper.layer, name) for name in names]
                parts.append(wrapper.input_layer_norm or wrapper.output_layer_norm)
        for part in filter(None, [*parts, stack.layer_norm]):
            if hasattr(part, "epsilon"):
                part.epsilon = 1e-5
            yield from part.weights


trained = opennmt_model.build(
    str(folder / "vocabulary.txt"),
    {"beam_width": 5, "length_penalty": 1.0, "maximum_decoding_length": 100},
    position_encoder_class=functools.partial(opennmt.layers.PositionEmbedder, 256),
)
trained.create_variables()
weights = np.load(folder / "weights.npz").values()
for variable, value in zip(variables(trained), weights, strict=True):
    variable.assign(value)
with tempfile.TemporaryDirectory() as export:
    trained.export(export)
    model = tf.saved_model.load(export)


def translate(lines: list[str]) -> list[str]:
    rows = [line.split() for line in lines]
    order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
    texts = [""] * len(rows)
    for start in range(0, len(rows), BATCH_SENTENCES):
        chosen = order[start : start + BATCH_SENTENCES]
        lengths = [len(rows[index]) for index in chosen]
        tokens = [rows[index] + [""] * (lengths[-1] - len(rows[index])) for index in chosen]
        found = model.signatures["serving_default"](
            tokens=tf.constant(tokens), length=tf.constant(lengths)
        )
        outputs = zip(chosen, found["tokens"].numpy(), found["length"].numpy(), strict=True)
        for index, beams, length in outputs:
            texts[index] = b"".join(beams[0, : length[0]]).decode().replace("▁", " ").strip()
    return texts


translate_in_turns(translate, folder / "subwords.de")
