"""keras-hub's layers under stock `fit`. XLA is off: it would compile each of the batch shapes."""

import itertools
import json
from pathlib import Path

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from turns import JOB, Turns

width, rate = JOB["hidden_dim"], JOB["dropout"]
embedding = keras_hub.layers.ReversibleEmbedding(JOB["vocabulary_size"], width)
source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
source_mask = keras.ops.not_equal(source, 0)
sizes = JOB["intermediate_dim"], JOB["num_heads"], rate


def embed(ids: keras.KerasTensor) -> keras.KerasTensor:
    hidden = embedding(ids) * width**0.5
    return keras.layers.Dropout(rate)(hidden + keras_hub.layers.SinePositionEncoding()(hidden))


memory, hidden = embed(source), embed(target)
for _ in range(JOB["num_encoder_layers"]):
    memory = keras_hub.layers.TransformerEncoder(*sizes)(memory, padding_mask=source_mask)
for _ in range(JOB["num_decoder_layers"]):
    layer = keras_hub.layers.TransformerDecoder(*sizes)
    hidden = layer(hidden, memory, encoder_padding_mask=source_mask)
model = keras.Model((source, target), embedding(hidden, reverse=True))
# Keras's sparse loss has no label smoothing, which saves this peer a little work.
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
model.compile(keras.optimizers.Adam(1e-4, beta_2=0.98), loss, jit_compile=False)

stored = json.loads(Path(JOB["corpus"], "batches.json").read_text())
batches = [[np.array(side, "int32") for side in batch] for batch in stored]
examples = [((s, np.pad(t[:, :-1], [(0, 0), (1, 0)], constant_values=2)), t) for s, t in batches]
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
