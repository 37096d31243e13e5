"""Each private name that we rely on. If one fails, Keras or keras-hub has changed it."""

import keras
import numpy as np
import pytest
import stock_models

from keras_unidrop.utils import keras_internals as internals

X = np.ones((1, 3, 8), "float32")


def t5_block():
    return stock_models.HUB["t5"][0]()[0].backbone.encoder_transformer_layers[0]


def calls_of(layer, attributes, *arguments, **keywords):
    """Returns which of the attributes' layers a training call runs, in order."""
    called = []
    for name in attributes:
        assert hasattr(layer, name), f"{type(layer).__name__} no longer has {name}"
        inner = getattr(layer, name)
        inner.call = lambda *a, n=name, call=inner.call, **k: called.append(n) or call(*a, **k)
    layer(*arguments, training=True, **keywords)
    return called


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: keras.layers.MultiHeadAttention(2, 4), internals.MULTI_HEAD_ATTENTION),
        (lambda: keras.layers.GroupQueryAttention(4, 2, 1), internals.GROUP_QUERY_ATTENTION),
    ],
)
def test_the_parts_of_keras_attention(make, names):
    layer = make()
    layer(X, X)
    assert getattr(layer, names["num_heads"]) == 2
    assert vars(layer)[names["fused_unless"]] == 0
    setattr(layer, names["fused_unless"], 1.0)
    parts = [names[key] for key in ("query", "key", "value", "weights_dropout", "output")]
    assert calls_of(layer, parts, X, X) == parts
    assert getattr(layer, names["weights_dropout"]).rate == 0


@pytest.mark.hub
def test_the_parts_of_t5():
    block, names, x = t5_block(), internals.T5_ATTENTION, np.ones((1, 3, 16), "float32")
    parts = [names[key] for key in ("query", "key", "value", "weights_dropout", "output")]
    assert calls_of(block.self_attention, parts, x) == parts
    assert getattr(block.self_attention, names["num_heads"]) == stock_models.HEADS
    dropout, output = (internals.T5_BLOCK[k] for k in ("activation_dropout", "feed_forward_output"))
    assert calls_of(block, [dropout, output], x) == [dropout, output, dropout]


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


def test_the_nodes_of_a_functional_graph():
    inputs = keras.Input((3, 8))
    context = keras.layers.Dense(8)(inputs)
    outputs = inputs + keras.layers.MultiHeadAttention(2, 4)(value=context, query=inputs)
    nodes = internals.graph_nodes(keras.Model(inputs, outputs))
    assert [type(node.operation).__name__ for node in nodes] == [
        "Dense",
        "MultiHeadAttention",
        "Add",
    ]
    assert nodes[1].main_input is inputs and nodes[2].outputs[0] is outputs
    assert len(internals.graph_nodes(keras.Sequential([inputs, keras.layers.Dense(1)]))) == 1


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
