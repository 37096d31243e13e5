"""keras-hub's layers as a translator, on whichever backend Keras has."""

import keras
import keras_hub
import numpy as np
from turns import JOB


def build(jit_compile: bool) -> keras.Model:
    """Returns the compiled model."""
    keras.config.set_dtype_policy("mixed_bfloat16" if JOB["bfloat16"] else "float32")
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
    model.compile(keras.optimizers.Adam(1e-4, beta_2=0.98), loss, jit_compile=jit_compile)
    return model


def example(source: np.ndarray, labels: np.ndarray) -> tuple:
    """Returns a batch as `fit` takes it."""
    return (source, np.pad(labels[:, :-1], [(0, 0), (1, 0)], constant_values=2)), labels
