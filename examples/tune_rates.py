"""Searches UniDrop's rates with KerasTuner: `pip install keras-tuner`, then run this file."""

import tempfile

import keras
import keras_tuner
import numpy as np

import keras_unidrop as ud


def build(hp: keras_tuner.HyperParameters) -> keras.Model:
    ids = keras.Input((12,), dtype="int32")
    x = keras.layers.Embedding(50, 32)(ids)
    x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(2, 16)(x, x))
    x = x + keras.layers.Dense(32)(keras.layers.Dense(64, "relu")(x))
    model = keras.Model(ids, keras.layers.Dense(2)(keras.layers.GlobalAveragePooling1D()(x)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    rates = {group: hp.Float(group, 0, 0.3, step=0.1) for group in ("feature", "structure", "data")}
    return ud.apply(model, ud.UniDropConfig(**rates, data_mode="blank"))


if __name__ == "__main__":
    ids = np.random.default_rng(0).integers(1, 50, (400, 12))
    labels = (ids < 25).mean(1) > 0.5  # Put your own data here.
    with tempfile.TemporaryDirectory() as folder:
        tuner = keras_tuner.RandomSearch(build, "val_loss", max_trials=3, directory=folder, seed=1)
        tuner.search(ids, labels, validation_split=0.25, epochs=5, verbose=0)
        print(tuner.get_best_hyperparameters()[0].values)
