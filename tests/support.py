"""Small models, data and runners that the tests share. The sentences are model-written."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop import cli
from keras_unidrop.recipe.translator import Corpus, translator_recipe
from keras_unidrop.settings.parse import parse

ROOT = Path(__file__).parent.parent
SERVING_PYTHON = ROOT / ".venv-serving" / "bin" / "python"

# The sources are in lower case and the targets in upper case, so they share no letter.
PAIRS = [
    ("hallo", "HELLO"),
    ("welt", "WORLD"),
    ("guten morgen", "GOOD MORNING"),
    ("der hund schläft", "THE DOG SLEEPS"),
    ("wir essen brot", "WE EAT BREAD"),
    ("es regnet heute", "IT RAINS TODAY"),
    ("danke", "THANK YOU"),
    ("die katze trinkt kalte milch", "THE CAT DRINKS COLD MILK"),
    ("ich lese", "I READ"),
    ("wo ist mein schlüssel", "WHERE IS MY KEY"),
    ("sie singt laut", "SHE SINGS LOUDLY"),
    ("bis bald", "SEE YOU SOON"),
    ("ein roter apfel liegt auf dem tisch", "A RED APPLE LIES ON THE TABLE"),
    ("nein", "NO"),
    ("kinder spielen draußen", "CHILDREN PLAY OUTSIDE"),
    ("zwei züge kommen spät", "TWO TRAINS COME LATE"),
]
SOURCES, TARGETS = (list(side) for side in zip(*PAIRS, strict=True))

# The first word decides the label. One label has what a shell or a plot might misread.
REVIEWS = [
    (f"{word} {thing}", label)
    for word, label in (("good", "praise"), ("bad", "blame"), ("odd", "$x^{ <b>"))
    for thing in ("soup", "room with a view", "film", "cold tea today", "bed", "long train ride")
]

NO_DROPOUT = ud.UniDropConfig.off().without("residual")
EVERY_DROPOUT = ud.UniDropConfig(
    residual=0.1, encoder_layer=0.2, decoder_layer=0.2, head=0.2, masked_heads=1
)
SMALL = {
    "num_encoder_layers": 1,
    "num_decoder_layers": 1,
    "hidden_dim": 16,
    "intermediate_dim": 32,
    "num_heads": 2,
}
SMALL_ENCODER = {name: value for name, value in SMALL.items() if name != "num_decoder_layers"}


def pairs(items=PAIRS):
    return tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*items, strict=True))))


def small_model(vocabulary_size=20, rates=NO_DROPOUT, seed=1, **changes):
    return ud.models.Transformer.from_preset(
        "mini", vocabulary_size, unidrop=rates, seed=seed, **{**SMALL, **changes}
    )


def examples(items=REVIEWS):
    texts, labels = map(list, zip(*items, strict=True))
    if not isinstance(texts[0], str):
        texts = tuple(map(list, zip(*texts, strict=True)))
    return tf.data.Dataset.from_tensor_slices((texts, labels))


def small_classifier(vocabulary_size=20, num_classes=3, rates=NO_DROPOUT, **changes):
    return ud.models.TransformerClassifier.from_preset(
        "mini", vocabulary_size, num_classes, unidrop=rates, seed=1, **{**SMALL_ENCODER, **changes}
    )


def padded(rows, width=None):
    width = width or max(map(len, rows))
    return np.array([[*row, *[0] * (width - len(row))] for row in rows], "int32")


def batch_of(id_pairs, width=None):
    """One padded pair a row."""
    source = padded([[*source, 3] for source, _ in id_pairs], width)
    target = padded([[2, *target] for _, target in id_pairs], width)
    return {"source": source, "target": target}, padded([[*t, 3] for _, t in id_pairs], width)


def random_pairs(count, seed=0, vocabulary_size=20, longest=6):
    generator = np.random.default_rng(seed)

    def sentence():
        return generator.integers(4, vocabulary_size, generator.integers(1, longest + 1)).tolist()

    return [(sentence(), sentence()) for _ in range(count)]


def loss_and_gradients(model, inputs, labels, training=False):
    with tf.GradientTape() as tape:
        logits = model(inputs, training=training)
        loss = ud.training.TokenCrossEntropy(0.1)(labels, logits)
    gradients = tape.gradient(loss, model.trainable_weights)
    return float(loss), [tf.convert_to_tensor(gradient).numpy() for gradient in gradients]


def assert_all_close(first, second, tolerance=1e-5):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, rtol=0)


def largest_change(first, second):
    return max(np.abs(a - b).max() for a, b in zip(first, second, strict=True))


class Plain(ud.training.TrainerMixin, keras.Model):
    """Anyone's functional model with our step."""


def linear_model(width=1, dropout=0.0):
    """`x · w` with `w` at zero."""
    inputs = keras.Input((width,))
    hidden = ud.layers.FeatureDropout(dropout, seed=1)(inputs)
    return Plain(inputs, keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")(hidden))


def output_as_loss(y_true, y_pred):
    """With `linear_model`, an example's gradient is its input."""
    return y_pred[:, 0] + y_true[:, 0]


def start_python(*arguments, env=None, **options):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), **(env or {})}
    environment = {name: value for name, value in environment.items() if value is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, **{**pipes, **options}
    )


def finish(process, status=0):
    """Waits for a process. Returns its two outputs."""
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, err[-4000:]
    return out, err


def run_python(*arguments, **options):
    return finish(start_python(*arguments, **options))[0]


def command(*arguments, stdin=b""):
    """Runs the command line in this process. Returns its status and its two outputs."""
    streams = [io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (stdin, b"", b"")]
    with mock.patch.multiple(sys, stdin=streams[0], stdout=streams[1], stderr=streams[2]):
        status = cli.main(list(map(str, arguments)))
    for stream in streams:
        stream.flush()
    return status, *(stream.buffer.getvalue().decode() for stream in streams[1:])


def task(kind, *sources):
    """Reads the data and makes the recipe, as a run does first."""
    from keras_unidrop.runs.api import open_task

    return open_task(parse(kind, *sources))[0]


def recipe(*sources, pairs=10_000):
    """Returns a translator's recipe for a corpus of so many short sentences."""
    corpus = Corpus(pairs, 33 * pairs, 2000, True, True, "13a")
    return translator_recipe(parse("translator", *sources), corpus, speed=1e11)


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def write_pairs(folder, items=PAIRS, name="train"):
    paths = folder / f"{name}.de", folder / f"{name}.en"
    for path, side in zip(paths, zip(*items, strict=True), strict=True):
        path.write_text("".join(f"{line}\n" for line in side), encoding="utf-8")
    return paths


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
