"""Writes runs that were interrupted: `python write_unfinished.py unfinished_N.zip`.

Beside them it records the losses that the same release reaches when nothing interrupts it.
Never write an existing sample again. It stands for what users have on their disks.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import keras
import numpy as np
import support
import tiny_models

import keras_unidrop as ud

STEPS, INTERRUPTED_AT = 8, 5
TRAINING = {"steps": STEPS, "validate_every": 4, "keep": 2}
ENCODER = {name: value for name, value in support.SMALL.items() if "decoder" not in name}


def translator_run(folder, callbacks, *more):
    data = {"source": folder / "train.de", "target": folder / "train.en", "vocabulary_size": 330}
    settings = {"data": data, "model": support.SMALL, "training": {**TRAINING, "batch_tokens": 128}}
    ud.runs.train(folder / "translator", settings, *more, callbacks=callbacks, verbose=False)


def classifier_run(folder, callbacks, *more):
    data = {"train": folder / "train.csv", "vocabulary_size": 300, "max_length": 32}
    settings = {"data": data, "model": {**ENCODER, "max_positions": 32}, "training": TRAINING}
    ud.runs.train_classifier(
        folder / "classifier", settings, *more, callbacks=callbacks, verbose=False
    )


def fine_tuning_run(folder, callbacks, *more):
    settings = {
        "data": {"train": folder / "train.csv"},
        "pretrained": tiny_models.bert(folder / "bert"),
        "unidrop": "off",
        "training": TRAINING,
    }
    ud.runs.train_classifier(folder / "tuned", settings, *more, callbacks=callbacks, verbose=False)


def translator_fit(folder, callbacks):
    """A program that relies on `compile`'s default recipe."""
    tokenizer = ud.data.Tokenizer.load(folder / "translator" / "tokenizer.model")
    rates = support.EVERY_DROPOUT.replace(whole_words=True)
    train = ud.data.translation_dataset(
        support.pairs(), tokenizer, unidrop=rates, batch_tokens=128, seed=3
    )
    model = support.small_model(tokenizer.vocabulary_size, rates)
    model.compile()
    callbacks = [ud.callbacks.Checkpoint(folder / "fit"), *callbacks]
    model.fit(train, steps_per_epoch=4, epochs=STEPS // 4, callbacks=callbacks, verbose=0)


def own_model_fit(folder, callbacks):
    """Someone's own model on arrays, with Keras's dropout and a plain learning rate."""
    keras.utils.set_random_seed(1)
    inputs = keras.Input((4,))
    hidden = keras.layers.Dropout(0.3, seed=2)(keras.layers.Dense(4)(inputs))
    hidden = ud.layers.FeatureDropout(0.3, seed=1)(keras.layers.Dense(4)(hidden))
    model = support.Plain(inputs, keras.layers.Dense(1)(hidden))
    model.compile(keras.optimizers.Adam(0.05), "mse")
    x = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")
    callbacks = [ud.callbacks.Checkpoint(folder / "own"), *callbacks]
    model.fit(x, x.sum(1), batch_size=4, epochs=STEPS // 4, callbacks=callbacks, verbose=0)


PROGRAMS = (translator_run, classifier_run, fine_tuning_run, translator_fit, own_model_fit)


def losses_of(program, folder, *more, interrupt=False):
    """Runs a program. Returns the epoch's mean loss after each of the steps that it makes."""
    losses = {}

    def note(batch, logs):
        step = watcher.model.progress.step
        losses[str(step)] = float(logs["loss"])
        if interrupt and step == INTERRUPTED_AT:
            os.kill(os.getpid(), signal.SIGTERM)

    watcher = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    with contextlib.suppress(*[ud.errors.TrainingInterrupted] * interrupt):
        program(folder, [watcher], *more)
    return losses


def write_data(folder):
    support.write_pairs(folder, support.PAIRS * 3)
    rows = [("text", "label"), *support.REVIEWS * 2]
    (folder / "train.csv").write_text("".join(f"{text},{label}\n" for text, label in rows))


def main(archive):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        whole, cut = Path(first), Path(second)
        write_data(whole)
        write_data(cut)
        losses = {program.__name__: losses_of(program, whole) for program in PROGRAMS}
        for program in PROGRAMS:
            losses_of(program, cut, interrupt=True)
        for pattern in ("*/loss.png", "*/model.keras"):  # Resuming does not read these.
            for path in cut.glob(pattern):
                path.unlink()
        (cut / "losses.json").write_text(json.dumps(losses))
        shutil.make_archive(archive.removesuffix(".zip"), "zip", cut)


if __name__ == "__main__":
    main(sys.argv[1])
