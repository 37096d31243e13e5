"""keras-hub's layers under stock `fit`. XLA is off: it would compile each of the batch shapes."""

import itertools
import json
from pathlib import Path

import keras
import keras_hub_model
import numpy as np
import tensorflow as tf
from turns import JOB, Turns

model = keras_hub_model.build(jit_compile=False)
stored = json.loads(Path(JOB["corpus"], "batches.json").read_text())
batches = [[np.array(side, "int32") for side in batch] for batch in stored]
examples = [keras_hub_model.example(*batch) for batch in batches]
# Not `from_generator`, which slows TensorFlow's memory allocation down.
packed = [[tf.io.serialize_tensor(ids) for ids in (*x, y)] for x, y in examples]


def unpack(parts: tf.Tensor) -> tuple:
    ids = [tf.ensure_shape(tf.io.parse_tensor(parts[i], tf.int32), (None, None)) for i in range(3)]
    return (ids[0], ids[1]), ids[2]


dataset = tf.data.Dataset.from_tensor_slices(packed).map(unpack)
tokens = itertools.cycle([int(np.count_nonzero(labels)) for _, labels in batches])
turns = Turns(parameters=model.count_params())
count = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda batch, logs: turns.count(next(tokens))
)
model.fit(dataset.repeat().prefetch(2), steps_per_epoch=10**9, callbacks=[count], verbose=0)
