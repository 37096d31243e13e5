"""UniDrop's layers in a model of your own, trained by stock Keras on any backend.

The task is made up: does a sequence of ids hold the id 7?
"""

import keras
import numpy as np

import keras_unidrop as ud

keras.utils.set_random_seed(1)

ids = keras.Input((None,), dtype="int32")
hidden = keras.layers.Embedding(20, 32, mask_zero=True)(ids)
hidden = ud.layers.WordDropout(sequence_keep=0.5, token=0.2)(hidden, ids)  # Data dropout.
hidden = ud.layers.PositionEmbedding()(hidden)
block = ud.layers.TransformerEncoder(
    64,
    num_heads=4,
    dropout=0.1,
    attention_dropout=0.1,  # FD-1
    activation_dropout=0.1,  # FD-2
    qkv_dropout=0.1,  # FD-3
)
hidden = ud.layers.LayerDrop(block, rate=0.1)(hidden)  # Structure dropout.
hidden = ud.layers.FeatureDropout(0.1)(hidden)  # FD-4
hidden = keras.layers.GlobalAveragePooling1D()(hidden)  # The Keras mask has come through.
model = keras.Model(ids, keras.layers.Dense(1, "sigmoid")(hidden))

sequences = np.random.default_rng(1).integers(4, 20, (2560, 10))
sequences[::2, 6:] = 0  # Padding.
labels = (sequences == 7).any(axis=1)

model.compile(keras.optimizers.Adam(3e-3), "binary_crossentropy", metrics=["accuracy"])
history = model.fit(sequences, labels, epochs=4, validation_split=0.2, verbose=2)
print(f"Validation accuracy: {history.history['val_accuracy'][-1]:.2f}")
