import keras
import numpy as np
import pytest
import support
import tensorflow as tf

from keras_unidrop import layers

ALWAYS = 1 - 1e-9
INPUTS = np.random.default_rng(0).normal(size=(3, 4, 8)).astype("float32")


@pytest.mark.parametrize("xla", [False, True])
def test_a_dropped_layer_is_the_identity_even_if_it_would_give_inf(xla):
    layer = layers.LayerDrop(layers.TransformerDecoder(8, 2), ALWAYS, seed=1)
    layer(INPUTS, INPUTS)
    layer.set_weights([np.full_like(weight, np.inf) for weight in layer.get_weights()])

    @tf.function(jit_compile=xla)
    def run(inputs, context):
        with tf.GradientTape() as tape:
            tape.watch([inputs, context])
            outputs = layer(inputs, context, training=True)
        weights = [weight.value for weight in layer.trainable_weights]
        return outputs, *tape.gradient(outputs, [inputs, context, weights])

    outputs, to_inputs, to_context, to_weights = run(tf.constant(INPUTS), tf.constant(INPUTS))
    np.testing.assert_array_equal(outputs, INPUTS)
    np.testing.assert_array_equal(to_inputs, np.ones_like(INPUTS))
    for gradient in (to_context, *to_weights):
        np.testing.assert_array_equal(gradient, np.zeros(gradient.shape))


@pytest.mark.parametrize(("policy", "xla"), [("float32", True), ("mixed_bfloat16", False)])
def test_large_products_are_skipped_on_a_cpu_alone_and_change_no_result(policy, xla, monkeypatch):
    inputs = tf.random.stateless_normal((2, 3, 128), (1, 2))

    def calls():
        inner = layers.FeedForward(128, activation_dropout=0.1, seed=1, dtype=policy)
        layer = layers.LayerDrop(layers.LayerDrop(inner, 0.3, seed=1), 0.3, seed=2)
        layer(inputs)

        @tf.function(jit_compile=xla, input_signature=[tf.TensorSpec([None, None, 128])])
        def run(inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                outputs = tf.cast(layer(inputs, training=True), tf.float32)
            return outputs, *tape.gradient(outputs, [inputs, *(w.value for w in layer.weights)])

        kinds = [op.type for op in run.get_concrete_function().graph.get_operations()]
        return kinds, [[part.numpy() for part in run(inputs)] for _ in range(8)]

    kinds, skipping = calls()
    assert "MatMul" not in kinds
    devices = [tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda: devices)
    kinds, computing = calls()
    assert "MatMul" in kinds and not any(kind.endswith("If") for kind in kinds)
    assert {bool(results[2].any()) for results in skipping} == {True, False}
    for first, second in zip(skipping, computing, strict=True):
        support.assert_all_close(first, second)


def test_one_draw_serves_the_batch_at_the_stated_rate_with_no_rescaling():
    layer = layers.LayerDrop(keras.layers.Rescaling(2.0), 0.3, seed=1)
    call = tf.function(lambda: layer(tf.ones((5, 2)), training=True))
    draws = np.array([call() for _ in range(1000)])
    assert (draws == draws[:, :1, :1]).all() and set(np.unique(draws)) == {1, 2}
    assert (draws == 1).mean() == pytest.approx(0.3, abs=0.05)
    np.testing.assert_array_equal(layer(tf.ones((5, 2))), np.full((5, 2), 2))


def test_a_kept_layer_gives_its_own_outputs_and_gradients_under_a_mask():
    inner = layers.TransformerEncoder(8, 2, seed=1)
    embedding = keras.layers.Embedding(9, 8, mask_zero=True)
    results = []
    for layer in (layers.LayerDrop(inner, 1e-9), inner):
        with tf.GradientTape() as tape:
            outputs = layer(embedding(np.array([[4, 5, 0, 0]])), training=True)
            loss = tf.reduce_sum(outputs * INPUTS[0])
        results.append([outputs, *tape.gradient(loss, inner.trainable_weights)])
    for wrapped, bare in zip(*results, strict=True):
        np.testing.assert_allclose(wrapped, bare, atol=1e-6)


@pytest.mark.parametrize(("rate", "moves"), [(ALWAYS, False), (1e-9, True)])
def test_statistics_and_penalties_follow_the_draw(rate, moves):
    norm = keras.layers.BatchNormalization(beta_initializer="ones")
    layer = layers.LayerDrop(
        keras.Sequential([norm, keras.layers.ActivityRegularization(1.0)]), rate
    )
    layer(INPUTS, training=True)
    assert (norm.moving_variance.numpy() != 1).any() == moves
    assert [float(loss) > 0 for loss in layer.losses] == [moves]


def test_a_layer_that_changes_the_shape_is_refused():
    with pytest.raises(ValueError, match="keeps its first argument's shape"):
        layers.LayerDrop(keras.layers.Dense(1), 0.1)(INPUTS, training=True)


def test_tensors_and_plain_values_reach_the_layer_by_name_also_after_loading(tmp_path):
    inputs = keras.Input((3, 4))
    attention = keras.layers.MultiHeadAttention(2, 2)
    outputs = layers.LayerDrop(attention, 0.5)(query=inputs, value=inputs, use_causal_mask=True)
    keras.Model(inputs, outputs).save(tmp_path / "model.keras")
    x = np.random.default_rng(0).normal(size=(1, 3, 4)).astype("float32")
    found = keras.saving.load_model(tmp_path / "model.keras")(x)
    np.testing.assert_allclose(found, attention(x, x, use_causal_mask=True), atol=1e-6)
