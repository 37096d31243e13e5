"""One worker of the two-process tests: `python worker.py FOLDER [STEP_TO_DIE_AT]`."""

import json
import os
import signal
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import keras_unidrop as ud

ROWS = 21  # Batches of 10, 10 and 1: in the last, the second worker has nothing.
INPUTS = {"row": np.eye(ROWS, dtype="float32"), "extra": np.ones((ROWS, 1), "float32")}
LABELS = np.arange(ROWS, dtype="float32")


class Model(ud.training.TrainerMixin, keras.Model):
    pass


class Seen(keras.metrics.Metric):
    """Counts how often each label came by."""

    def __init__(self):
        super().__init__(name="seen")
        self.counts = self.add_variable((ROWS,), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.counts.assign_add(tf.reduce_sum(tf.one_hot(tf.cast(y_true, tf.int32), ROWS), 0))

    def result(self):
        return {"fewest": keras.ops.min(self.counts), "most": keras.ops.max(self.counts)}


def build(strategy):
    with strategy.scope():
        inputs = {name: keras.Input(array.shape[1:], name=name) for name, array in INPUTS.items()}
        hidden = keras.layers.Concatenate()([inputs["row"], inputs["extra"]])
        hidden = ud.layers.LayerDrop(keras.layers.Rescaling(2.0), 0.5, seed=1)(hidden)
        model = Model(inputs, keras.layers.Dense(1, kernel_initializer="zeros")(hidden))
        model.compile(keras.optimizers.Adam(0.1), "mse", metrics=[Seen()])
    return model


def dataset(seed=1):
    order = np.random.default_rng(seed).permutation(ROWS)
    rows = tf.nest.map_structure(lambda array: array[order], (INPUTS, LABELS))
    return tf.data.Dataset.from_tensor_slices(rows).batch(10)


def fit(model, callbacks=()):
    return model.fit(dataset(), validation_data=dataset(), epochs=4, callbacks=callbacks, verbose=0)


def main(folder, last_step=0):
    strategy = ud.training.find_strategy()
    index = strategy.cluster_resolver.task_id
    model = build(strategy)

    def maybe_die(batch, logs):
        if index == 1 and model.progress.step == int(last_step):
            os.kill(os.getpid(), signal.SIGKILL)

    checkpoint = ud.callbacks.Checkpoint(Path(folder, f"worker{index}"), every_steps=2)
    history = fit(model, [keras.callbacks.LambdaCallback(on_train_batch_end=maybe_die), checkpoint])
    report = {
        "epochs": history.epoch,
        "history": history.history,
        "weights": [weight.tolist() for weight in model.get_weights()],
        "predictions": model.predict(INPUTS, batch_size=10, verbose=0).tolist(),
    }
    if index == 0:
        model.save(Path(folder, "chief.keras"))
    rows = tf.data.Dataset.from_tensor_slices((INPUTS, LABELS))
    uneven = strategy.distribute_datasets_from_function(
        lambda context: (rows.skip(4) if context.input_pipeline_id else rows.take(4)).batch(4)
    )
    report["uneven"] = model.fit(uneven, verbose=0).history
    try:
        model.fit(dataset(seed=index), verbose=0)
    except ValueError as error:
        report["refusal"] = str(error)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
