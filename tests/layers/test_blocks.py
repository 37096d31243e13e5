import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_unidrop import layers

GENERATOR = np.random.default_rng(0)
QUERY, CONTEXT = (GENERATOR.normal(size=s).astype("float32") for s in [(2, 5, 8), (2, 7, 6)])


@pytest.mark.parametrize("context", [None, CONTEXT])
def test_attention_and_its_gradients_equal_keras_own(context):
    ours, theirs = layers.MultiHeadAttention(2), keras.layers.MultiHeadAttention(2, key_dim=4)
    memory = QUERY if context is None else context
    allowed = GENERATOR.random((2, 5, memory.shape[1])) < 0.7
    allowed[..., 0] = True
    options = {"attention_mask": allowed, "use_causal_mask": context is None}
    calls = {
        ours: lambda: ours(QUERY, context, **options),
        theirs: lambda: theirs(QUERY, memory, **options),
    }
    for call in calls.values():
        call()
    weights = [GENERATOR.normal(size=w.shape) * 0.3 for w in ours.weights]
    results = []
    for layer, call in calls.items():
        layer.set_weights([w.reshape(v.shape) for w, v in zip(weights, layer.weights, strict=True)])
        with tf.GradientTape() as tape:
            outputs = call()
            loss = tf.reduce_mean(outputs**2)
        results.append([outputs, *tape.gradient(loss, layer.trainable_weights)])
    for first, second in zip(*results, strict=True):
        np.testing.assert_allclose(np.ravel(first), np.ravel(second), atol=1e-5)


@pytest.mark.parametrize("wrap", [False, True])
def test_the_decoder_reads_the_keras_mask_of_its_context(wrap):
    embedding = keras.layers.Embedding(9, 8, mask_zero=True)
    decoder = layers.TransformerDecoder(8, 2)
    decoder = layers.LayerDrop(decoder, 1e-9) if wrap else decoder
    target = embedding(np.array([[2, 5, 0]]))
    short, long = (
        decoder(target, embedding(np.array([ids])), training=True) for ids in ([4, 5], [4, 5, 0, 0])
    )
    np.testing.assert_allclose(short, long, atol=1e-5)


@pytest.mark.parametrize("normalize_first", [False, True])
def test_decoding_with_the_cache_equals_the_whole_call(normalize_first):
    decoder = layers.TransformerDecoder(8, 2, normalize_first=normalize_first)
    whole = decoder(QUERY, CONTEXT)
    context, cache = decoder.cross_attention.project_context(CONTEXT), None
    for position in range(5):
        step, cache = decoder.decode_step(tf.constant(QUERY[:, position, None]), cache, context)
        np.testing.assert_allclose(step[:, 0], whole[:, position], atol=1e-5)


def test_positions_256_and_257_differ_in_bfloat16():
    waves = layers.PositionEmbedding(dtype="mixed_bfloat16")(np.zeros((1, 258, 16), "float32"))
    waves = keras.ops.cast(waves, "float32").numpy()[0]
    np.testing.assert_allclose(waves[256:, 0], np.sin([256, 257]), atol=0.01)
    assert np.abs(waves[256] - waves[257]).max() > 0.1


def test_positions_start_again_in_each_sentence():
    waves = layers.PositionEmbedding()(np.zeros((1, 5, 4), "float32"), np.array([[1, 1, 2, 2, 2]]))
    np.testing.assert_allclose(waves[0, :, 0], np.sin([0, 1, 0, 1, 2]), atol=1e-6)


def test_the_tied_embedding_has_one_table():
    layer = layers.TiedEmbedding(10, 4)
    embedded = layer(np.array([[3, 0]]))
    (table,) = layer.get_weights()
    np.testing.assert_allclose(embedded[0], table[[3, 0]] * 2)
    logits = layer(embedded, reverse=True)
    np.testing.assert_allclose(logits, embedded.numpy() @ table.T, atol=1e-6)
    np.testing.assert_array_equal(logits._keras_mask, [[True, False]])
