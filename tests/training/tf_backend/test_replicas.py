"""Two replicas give one device's result."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
from support import linear_model, output_as_loss

import keras_unidrop as ud
from benchmarks.replicas import operations_outside_xla
from keras_unidrop.training.tf_backend.steps import steps_of

QUIET = {"verbose": 0, "shuffle": False}


def column(*values):
    return np.array(values, "float32")[:, None]


def weight(model):
    return float(model.get_weights()[0][0, 0])


def copies(variable):
    return [copy.numpy() for copy in variable.value.values]


def summing_model(strategy, optimizer=None, **options):
    with strategy.scope():
        model = linear_model()
        model.compile(optimizer or keras.optimizers.SGD(1.0), output_as_loss, **options)
    return model


def test_two_replicas_under_xla_give_one_devices_weights(two_replicas):
    # Ids repeat, the embeddings are tied, the replicas' token counts differ, and in the last
    # batch one replica has nothing.
    inputs, labels = support.batch_of(support.random_pairs(17, vocabulary_size=8), 8)
    results = []
    for strategy in (tf.distribute.get_strategy(), two_replicas):
        with strategy.scope():
            model = support.small_model()
            model.compile(keras.optimizers.SGD(0.5), metrics=["accuracy"])
        start = model.get_weights()
        history = model.fit(inputs, labels, batch_size=8, **QUIET).history
        scores = model.evaluate(inputs, labels, batch_size=8, verbose=0)
        logits = model.predict(inputs, batch_size=8, verbose=0)
        results.append((model.get_weights(), [*history.values(), scores, logits]))
    assert support.largest_change(start, results[0][0]) > 0.05
    support.assert_all_close(results[0][0], results[1][0])
    support.assert_all_close(results[0][1], results[1][1], 1e-4)
    assert all(np.array_equal(*copies(variable)) for variable in model.weights)

    batch = tf.nest.map_structure(lambda array: tf.constant(array[:8]), (inputs, labels))
    library = steps_of(model)._train.get_concrete_function([batch]).graph.as_graph_def().library
    compiled = [
        f for f in library.function if "_XlaMustCompile" in f.attr and f.attr["_XlaMustCompile"].b
    ]
    passes = [any("gradient" in node.name for node in f.node_def) for f in compiled]
    assert sorted(passes) == [False, False, True, True]  # Each replica's pass, and its update.


def test_the_operations_outside_xla_do_not_grow_with_the_model(two_replicas):
    counts = []
    for layers in (1, 2):
        with two_replicas.scope():
            model = support.small_model(num_decoder_layers=layers)
            model.compile()
        counts.append(operations_outside_xla(model, support.batch_of(support.random_pairs(4))))
    assert counts[0] == counts[1] < 200


@pytest.mark.parametrize("name", ["AdamW", "Nadam", "RMSprop", "Lion"])
def test_optimizers_keep_each_replicas_state_as_one_device_does(two_replicas, name):
    x, states = np.random.default_rng(0).normal(size=(12, 3)), []
    for strategy in (tf.distribute.get_strategy(), two_replicas):
        with strategy.scope():  # Many people call `fit` inside the scope too.
            schedule = ud.training.WarmupSchedule(0.1, 2, schedule="linear")
            model = linear_model(3)
            model.compile(getattr(keras.optimizers, name)(schedule, use_ema=True), "mse")
            model.fit(x, x.sum(1), batch_size=4, epochs=2, **QUIET)
        states.append([*model.weights, *model.optimizer.variables])
    assert np.abs(states[0][0].numpy()).max() > 1e-3
    for alone, mirrored in zip(*states, strict=True):
        support.assert_all_close(copies(mirrored), [alone.numpy()] * 2)


def test_a_schedule_may_be_made_outside_the_scope(two_replicas):
    schedule = ud.training.WarmupSchedule(1.0, 1, schedule="linear")
    with two_replicas.scope():
        optimizer = keras.optimizers.SGD(schedule)
    model = summing_model(two_replicas, optimizer)
    model.fit(column(1, 1, 1, 1), np.zeros(4), batch_size=2, **QUIET)
    assert copies(model.weights[0]) == pytest.approx([-1.5] * 2)


def test_the_loss_is_a_mean_over_tokens_not_over_replicas(two_replicas):
    with two_replicas.scope():
        inputs = keras.Input((9, 1))
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        model = support.Plain(inputs, dense(keras.layers.Masking()(inputs)))
        model.compile(keras.optimizers.SGD(1.0), "mae")
    x = np.array([[4] + [0] * 8, [1] * 9], "float32")[..., None]
    assert model.evaluate(x, 0 * x, verbose=0) == pytest.approx(1.3)
    assert model.fit(x, 0 * x, **QUIET).history["loss"] == pytest.approx([1.3])
    assert weight(model) == pytest.approx(1 - 1.3)


def test_nine_examples_count_as_nine_when_a_replica_is_empty(two_replicas):
    with two_replicas.scope():
        counter = keras.metrics.TruePositives(thresholds=0.0, name="examples")
        inputs = keras.Input((1,))
        outputs = keras.layers.Dense(1, "sigmoid")(keras.layers.BatchNormalization()(inputs))
        model = support.Plain(inputs, outputs)
        model.compile("sgd", "binary_crossentropy", metrics=[counter])
    x, y = column(*range(9)) / 9, np.ones(9)
    history = model.fit(x, y, batch_size=8, validation_data=(x, y), **QUIET).history
    assert history["examples"] == history["val_examples"] == [9]
    assert model.progress.token_count == 9
    assert np.isfinite(history["loss"] + history["val_loss"]).all()
    assert all(np.isfinite(copies(variable)).all() for variable in model.weights)
    assert model.predict(x, batch_size=8, verbose=0).shape == (9, 1)


@pytest.mark.parametrize(("x", "update"), [((6, -5), 0.5), ((6, 2), 1.0)])
def test_clipping_follows_the_all_reduce(two_replicas, x, update):
    with two_replicas.scope():
        optimizer = keras.optimizers.SGD(1.0, global_clipnorm=1.0)
    model = summing_model(two_replicas, optimizer)
    model.fit(column(*x), column(0, 0), **QUIET)  # Each is divided by the two examples.
    assert copies(model.weights[0]) == pytest.approx([-update] * 2)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("replicas", [1, 2])
def test_an_inf_on_one_replica_skips_the_step_on_all(two_replicas, replicas, scaled):
    strategy = two_replicas if replicas == 2 else tf.distribute.get_strategy()
    with strategy.scope():
        optimizer = keras.optimizers.SGD(1.0, weight_decay=0.25)
        if scaled:
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=8.0)
    model = summing_model(strategy, optimizer)
    model.fit(column(1, 3, 1, np.inf, 1, 1), np.zeros(6), batch_size=2, **QUIET)
    # The first step gives -2. The third decays that by a quarter, apart from its gradient of 1.
    local = strategy.experimental_local_results(model.weights[0].value)
    assert [float(copy[0, 0]) for copy in local] == [-2 * 0.75 - 1] * replicas
    assert int(optimizer.iterations.numpy()) == 2
    if scaled:
        assert optimizer.dynamic_scale.numpy() == 4


@pytest.mark.parametrize("on_optimizer", [False, True])
@pytest.mark.parametrize("replicas", [1, 2])
def test_unequal_micro_batches_give_the_update_of_their_union(two_replicas, replicas, on_optimizer):
    strategy = two_replicas if replicas == 2 else tf.distribute.get_strategy()
    with strategy.scope():
        schedule = keras.optimizers.schedules.PiecewiseConstantDecay([0, 1], [1.0, 0.1, 1000.0])
        optimizer = keras.optimizers.SGD(
            schedule, gradient_accumulation_steps=on_optimizer * 4 or None
        )
    model = summing_model(strategy, optimizer, accumulation_steps=None if on_optimizer else 4)
    groups = [(8,), (1, 2, 3), (4, 4), (0, 0, 0, 8), (5, 7)]  # The last is a shorter update.
    model.fit(((column(*x), 0 * column(*x)) for x in groups), **QUIET)
    assert weight(model) == pytest.approx(-(30 / 10) - 0.1 * 6)
    assert int(optimizer.iterations.numpy()) == model.progress.step == 2


def test_accumulating_a_transformers_batches_weighs_their_tokens():
    inputs, labels = support.batch_of(support.random_pairs(8), 8)
    results = []
    for steps in (1, 4):
        model = support.small_model()
        model.compile(keras.optimizers.SGD(0.5), accumulation_steps=steps, jit_compile=False)
        model.fit(inputs, labels, batch_size=8 // steps, **QUIET)
        results.append(model.get_weights())
    assert support.largest_change(results[0], support.small_model().get_weights()) > 0.05
    support.assert_all_close(*results)


def test_feature_masks_differ_between_replicas_and_micro_batches(two_replicas):
    with two_replicas.scope():
        model = linear_model(width=2000, dropout=0.5)
        model.compile(keras.optimizers.SGD(1.0), output_as_loss, accumulation_steps=2)
    # Rows of 1, 2, 4 and 8 write the four masks into the bits of the gradient.
    model.fit(column(1, 2, 4, 8) * np.ones(2000), np.zeros(4), batch_size=2, **QUIET)
    patterns = np.rint(model.get_weights()[0][:, 0] * -2).astype(int)
    assert np.bincount(patterns, minlength=16) / 2000 == pytest.approx([1 / 16] * 16, abs=0.025)


def test_layer_drop_draws_the_same_on_all_replicas_even_after_one_was_empty(two_replicas):
    with two_replicas.scope():
        inputs = keras.Input((2,))
        hidden = ud.layers.LayerDrop(keras.layers.Rescaling(2.0), 0.5)(inputs)
        model = support.Plain(inputs, keras.layers.Dense(1, kernel_initializer="zeros")(hidden))
        model.compile(keras.optimizers.SGD(1.0), output_as_loss)
    model.train_on_batch(np.zeros((1, 2)), np.zeros(1))
    # Each replica's row has its own weight, which moves by a half or by 1 as its draw went.
    model.fit(np.eye(2), np.zeros(2), epochs=40, **QUIET)
    first, second = -model.get_weights()[0][:, 0]
    assert first == second
    assert 24 < first < 36


@pytest.mark.parametrize(
    "policy", ["mixed_float16", pytest.param("mixed_bfloat16", marks=pytest.mark.slow)]
)
def test_mixed_precision_trains_on_two_replicas(two_replicas, policy):
    inputs, labels = support.batch_of(support.random_pairs(8), 8)
    with two_replicas.scope():
        model = support.small_model(rates=ud.UniDropConfig(data_mode="blank"), dtype=policy)
        model.compile(ud.training.adam(0.02, 5, weight_decay=0.01, clip_norm=1.0))
    losses = model.fit(inputs, labels, epochs=40, **QUIET).history["loss"]
    assert np.mean(losses[-5:]) < losses[0] - 1
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == ("_float" in policy)
    assert {variable.dtype for variable in model.weights} == {"float32"}


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_predict_in_half_precision_gives_one_devices_rows(two_replicas, policy):
    x, results = column(*range(9)), []
    for strategy in (tf.distribute.get_strategy(), two_replicas):
        with strategy.scope():
            inputs = keras.Input((1,))
            half = keras.layers.Dense(1, kernel_initializer="ones", dtype=policy)(inputs)
            model = support.Plain(inputs, {"half": half, "full": inputs * 2})
        results.append(model.predict(x, batch_size=8, verbose=0))
    for found in results:
        assert found["half"].dtype == policy.removeprefix("mixed_")
        assert np.array_equal(found["half"], x) and np.array_equal(found["full"], 2 * x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_weights_of_two_dtypes_train_as_on_one_device(two_replicas, dtype):
    for strategy in (tf.distribute.get_strategy(), two_replicas):
        with strategy.scope():
            inputs = keras.Input((1,))
            options = {"use_bias": False, "kernel_initializer": "ones"}
            hidden = keras.layers.Dense(1, dtype=dtype, **options)(inputs)
            model = support.Plain(inputs, keras.layers.Dense(1, **options)(hidden))
            model.compile(keras.optimizers.SGD(0.25), output_as_loss)
        model.fit(column(1, 3), np.zeros(2), **QUIET)
        for variable in model.weights:
            local = strategy.experimental_local_results(variable.value)
            assert {float(copy[0, 0]) for copy in local} == {1 - 0.25 * 2}


def test_a_dataset_that_the_user_distributed_is_not_split_again(two_replicas):
    model = summing_model(two_replicas)
    rows = tf.data.Dataset.from_tensor_slices((column(1, 2, 6), column(0, 0, 0)))
    model.fit(two_replicas.distribute_datasets_from_function(lambda _: rows.batch(1)), **QUIET)
    assert weight(model) == pytest.approx(-1.5 - 6)
    assert model.progress.token_count == 3
