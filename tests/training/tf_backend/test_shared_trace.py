"""Equal layers are traced once, and train as if each had been traced by itself."""

import contextlib

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

from keras_unidrop.layers import TransformerEncoder
from keras_unidrop.training.tf_backend.shared_trace import sharing_traces

BATCH = support.batch_of(support.random_pairs(4))


def translator(**changes):
    rates = support.EVERY_DROPOUT.replace(encoder_layer=0.5)
    return support.small_model(rates=rates, num_encoder_layers=2, **changes)


def step_of(model, shared, any_shape=False):
    def step(source, target):
        sharing = sharing_traces(model, True) if shared else contextlib.nullcontext()
        with tf.GradientTape() as tape, sharing:
            logits = model({"source": source, "target": target}, training=True)
            loss = tf.reduce_mean(tf.cast(logits, tf.float32) ** 2)
        return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))]

    signature = [tf.TensorSpec([None, None], tf.int32)] * 2 if any_shape else None
    return tf.function(step, signature, jit_compile=True, autograph=False) if shared else step


@pytest.fixture
def traced(monkeypatch):
    """Lists the encoder layers whose Python code has run in a graph."""
    names, call = [], TransformerEncoder._feed

    def noting(self, inputs, training=False):
        names.extend([self.name] if tf.inside_function() else [])
        return call(self, inputs, training)

    monkeypatch.setattr(TransformerEncoder, "_feed", noting)
    return names


@pytest.mark.parametrize(
    ("changes", "any_shape", "tolerance"),
    [
        ({"hidden_dim": 128}, True, 1e-5),
        pytest.param({"dtype": "mixed_bfloat16"}, False, 0.05, marks=pytest.mark.slow),
    ],
)
def test_sharing_changes_no_gradient_and_compiles_once(traced, changes, any_shape, tolerance):
    models, inputs = (translator(**changes), translator(**changes)), BATCH[0].values()
    shared, plain = step_of(models[0], True, any_shape), step_of(models[1], False)
    traced.clear()
    for _ in range(3):  # With new masks, and other layers dropped.
        support.assert_all_close(shared(*inputs), plain(*inputs), tolerance)
    assert len(traced) == 1
    # If XLA took a variable for a constant, it would be no parameter of the program.
    program = shared.experimental_get_compiler_ir(*map(tf.constant, inputs))("hlo")
    entry = program[program.index("\nENTRY") :]
    assert entry.count(" parameter(") == len(inputs) + len(
        shared.get_concrete_function(*inputs).variables
    )


def with_other_rate(block):
    block.feed_forward.drop_activations.rate = 0.5


def with_own_activation(block):
    block.feed_forward.activation = lambda x: keras.ops.relu(x)


def with_activity_penalty(block):
    block.feed_forward.inner_dense.activity_regularizer = keras.regularizers.L2()


@pytest.mark.parametrize("change", [with_other_rate, with_own_activation, with_activity_penalty])
def test_a_changed_layer_is_traced_by_itself(traced, change):
    model = support.small_model(num_encoder_layers=3)
    change(model.get_layer("encoder_1").layer)
    traced.clear()
    step_of(model, True).get_concrete_function(*BATCH[0].values())
    assert len(traced) == 2


def test_both_models_share_in_training_and_testing(traced):
    classifier = support.small_classifier(num_encoder_layers=2)
    batches = BATCH, (BATCH[0]["source"], np.zeros(4, "int32"))
    for model, batch in zip(
        (support.small_model(num_encoder_layers=2), classifier), batches, strict=True
    ):
        model.compile(jit_compile=True)
        traced.clear()
        model.train_on_batch(*batch)
        model.test_on_batch(*batch)
        assert len(traced) == 2


@pytest.mark.parametrize(
    ("dtype", "layer_rate", "normalize_first", "depth"),
    [
        ("mixed_bfloat16", 0.5, False, 3),
        ("mixed_bfloat16", 0.0, True, 1),
        ("mixed_float16", 0.5, True, 2),
        ("mixed_float16", 0.0, False, 2),
        ("mixed_float16", 0.5, False, 1),
    ],
)
def test_mixed_precision_trains_under_xla(dtype, layer_rate, normalize_first, depth):
    """At a width of 128, the products of a dropped layer stand behind branches."""
    model = support.small_classifier(
        rates=support.NO_DROPOUT.replace(encoder_layer=layer_rate),
        num_encoder_layers=depth,
        hidden_dim=128,
        intermediate_dim=128,
        normalize_first=normalize_first,
        dtype=dtype,
    )
    model.compile(keras.optimizers.SGD(0.05), jit_compile=True, auto_scale_loss=False)
    before = model.get_weights()
    losses = [model.train_on_batch(BATCH[0]["source"], np.ones(4, "int32"))[0] for _ in range(8)]
    assert np.isfinite(losses).all() and losses[-1] < losses[0]
    pairs = zip(model.weights, before, strict=True)
    assert all((new.numpy() != old).any() for new, old in pairs if new.name == "kernel")
