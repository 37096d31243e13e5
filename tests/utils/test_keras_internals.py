"""Each private name that we rely on. If one fails, Keras has changed it."""

import keras
import numpy as np
import pytest
import stock_models

from keras_unidrop.utils import keras_internals as internals

X = np.ones((1, 3, 8), "float32")


@pytest.mark.parametrize(
    ("make", "name", "index"),
    [
        (lambda: keras.layers.MultiHeadAttention(2, 4), "dot_product_attention", 0),
        (lambda: keras.layers.GroupQueryAttention(4, 2, 1), "dot_product_attention", 0),
        (lambda: lambda x, _, **options: keras.layers.Dropout(0.1)(x, **options), "dropout", 1),
    ],
)
def test_the_modules_in_which_attention_and_dropout_end(make, name, index, monkeypatch):
    module, calls = internals.attention_and_dropout_modules()[index], []
    original = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or original(*a, **k))
    make()(X, X, training=True)
    assert calls


def test_a_layer_is_run_through_its_instances_call_methods():
    layer = keras.layers.Dense(2)
    layer(X)
    for name in internals.CALL_METHODS:
        vars(layer)[name] = lambda inputs, name=name: keras.ops.ones(len(name))
    assert len(layer(X)) == len("call")
    layer.quantize("int8")
    assert len(layer(X)) == len("quantized_call")


def test_sublayers_are_the_direct_ones_in_the_order_of_their_making():
    block = stock_models.TutorialBlock()
    assert internals.sublayers(block) == [block.att, block.ffn, *block.norms, *block.dropouts]


def test_an_added_seed_generator_is_state_but_no_weight():
    layer, generator = keras.layers.Dense(2), keras.random.SeedGenerator(1)
    layer(X)
    internals.seed_generators(layer).append(generator)
    assert layer.non_trainable_variables[0] is generator.state and len(layer.weights) == 2


def test_forgetting_the_traced_functions_traces_again():
    model = keras.Sequential([keras.Input((3, 8)), keras.layers.Identity()])
    model.predict(X, verbose=0)
    vars(model.layers[0])["call"] = lambda inputs: 2 * inputs
    internals.forget_traced_functions(model)
    assert model.predict(X, verbose=0).max() == 2


def test_an_optimizer_gives_its_schedule():
    schedule = keras.optimizers.schedules.CosineDecay(0.1, 9)
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(schedule))
    assert internals.learning_rate_of(optimizer) is schedule


def test_a_layer_learns_of_training_from_the_context():
    class Asks(keras.layers.Layer):
        def call(self, inputs):
            seen.append(internals.training_in_context(self))
            return inputs

    seen = []
    for training in (True, False):
        Asks()(X, training=training)
    assert seen == [True, False]
