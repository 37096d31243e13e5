"""Trains both models on any backend: `python other_backend.py FOLDER [data-parallel]`."""

import contextlib
import json
import sys
from pathlib import Path

import keras
import numpy as np

import keras_unidrop as ud

IDS = np.random.default_rng(0).integers(4, 20, (8, 6), "int32")
IDS[1, 3:] = IDS[6, 2:] = IDS[7] = 0
SIZE = {"num_encoder_layers": 1, "hidden_dim": 16, "intermediate_dim": 32, "num_heads": 2}
OPTIONS = {**SIZE, "unidrop": ud.UniDropConfig(data_mode="blank"), "seed": 1}
DATA = {
    "translator": ({"source": IDS, "target": IDS}, np.where(IDS, 23 - IDS, 0)),
    "classifier": (IDS, np.arange(8) % 3),
}


def new_model(kind, weights=None):
    if kind == "translator":
        model = ud.models.Transformer.from_preset("mini", 20, num_decoder_layers=1, **OPTIONS)
    else:
        model = ud.models.TransformerClassifier.from_preset("mini", 20, 3, **OPTIONS)
    model.set_weights(weights or model.get_weights())
    model.compile(keras.optimizers.SGD(0.5))
    return model


def fit(model, kind, *callbacks, epochs=4):
    options = {"batch_size": 8, "shuffle": False, "verbose": 0}
    return model.fit(*DATA[kind], epochs=epochs, callbacks=callbacks, **options)


def main(folder, data_parallel=False):
    if data_parallel:
        assert len(keras.distribution.list_devices()) == 2
        keras.distribution.set_distribution(keras.distribution.DataParallel())
    report = {}
    for kind in DATA:
        weights = list(np.load(Path(folder, f"{kind}.npz")).values())
        history = fit(new_model(kind, weights), kind, ud.callbacks.Budget(steps=4), epochs=9)
        report[kind] = history.history["loss"]

    def fail(epoch, logs):
        if epoch == 2:
            raise InterruptedError

    model, backup = history.model, keras.callbacks.BackupAndRestore(Path(folder, "backup"))
    never_improves = ud.callbacks.EarlyStopping("constant", patience=2)
    constant = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update(constant=1))
    report["stopped"] = fit(model, kind, never_improves, constant).epoch
    with contextlib.suppress(InterruptedError):
        fit(model, kind, backup, keras.callbacks.LambdaCallback(on_epoch_begin=fail))
    model.optimizer.iterations.assign(0)
    report["resumed"] = fit(model, kind, backup).epoch, int(model.optimizer.iterations.numpy())
    try:
        fit(model, kind, ud.callbacks.Checkpoint(Path(folder, "ours")))
    except ValueError as error:
        report["refusal"] = str(error)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
