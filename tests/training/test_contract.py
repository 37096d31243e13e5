"""Each argument of `compile`, `fit`, `evaluate` and `predict` acts as in Keras, or says not."""

import threading

import keras
import numpy as np
import pytest
import support
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import keras_unidrop as ud

GENERATOR = np.random.default_rng(0)
X, Y = GENERATOR.normal(size=(12, 3)).astype("float32"), GENERATOR.integers(0, 3, 12)
WEIGHTS = GENERATOR.random(12).astype("float32")
Mixin = ud.training.TrainerMixin


def dense_model(kind):
    inputs = keras.Input((3,))
    initializer = keras.initializers.GlorotUniform(seed=1)
    return kind(inputs, keras.layers.Dense(3, "softmax", kernel_initializer=initializer)(inputs))


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


@settings(max_examples=15, phases=[Phase.generate])  # Shrinking a failure would take minutes.
@given(
    one_hot=st.sampled_from([None, "int32", "float32"]),
    compiling=some_of(
        loss_weights=[0.5, [3.0]], metrics=[["accuracy"]], weighted_metrics=[["accuracy"]]
    ),
    weighing=st.sampled_from([{}, {"sample_weight": WEIGHTS}, {"class_weight": {0: 3.0, 2: 0.5}}]),
    fitting=some_of(
        batch_size=[5, 12],
        initial_epoch=[1],
        validation_split=[0.25],
        validation_batch_size=[2],
        validation_freq=[2, [1]],
    ),
    testing=some_of(batch_size=[5], steps=[1]),
)
def test_drawn_arguments_give_keras_own_results(one_hot, compiling, weighing, fitting, testing):
    labels = np.eye(3, dtype=one_hot)[Y] if one_hot else Y
    loss = "categorical_crossentropy" if one_hot else "sparse_categorical_crossentropy"
    results = []
    for kind in (support.Plain, keras.Model):
        model = dense_model(kind)
        model.compile(keras.optimizers.SGD(0.5), loss, run_eagerly=True, **compiling)
        history = model.fit(X, labels, epochs=2, shuffle=False, verbose=0, **weighing, **fitting)
        scores = model.evaluate(
            X, labels, sample_weight=WEIGHTS, verbose=0, return_dict=True, **testing
        )
        results.append([history.history, scores, model.predict(X, verbose=0, **testing)])
    assert results[0][0].keys() == results[1][0].keys()
    support.assert_all_close(*(keras.tree.flatten(result) for result in results))


class AddsAHundred(keras.Model):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        return super().compute_loss(x, y, y_pred, sample_weight) + 100


class InFront(Mixin, keras.Model):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return super().compute_loss(x, y, y_pred, sample_weight, training) + 100


class Behind(Mixin, AddsAHundred):
    pass


@pytest.mark.parametrize("kind", [InFront, Behind])
def test_an_own_compute_loss_is_used(kind):
    losses = []
    for model in (dense_model(kind), dense_model(AddsAHundred)):
        model.compile("sgd", "sparse_categorical_crossentropy", jit_compile=False)
        losses.append([model.evaluate(X, Y, verbose=0), model.train_on_batch(X, Y)])
    assert losses[0] == pytest.approx(losses[1]) and min(losses[0]) > 100


def test_what_cannot_act_as_in_keras_says_so():
    class OwnStep(keras.Model):
        def train_step(self, data):
            return {}

    with pytest.raises(ValueError, match="own `train_step`"):
        dense_model(type("Hidden", (Mixin, OwnStep), {})).compile("sgd", "mse")
    model = support.small_classifier()
    with pytest.raises(ValueError, match="one loss"):
        model.compile(loss_weights=[1, 2])
    with pytest.warns(UserWarning, match="steps_per_execution"):
        model.compile(steps_per_execution=4)
    for callback in (
        keras.callbacks.ReduceLROnPlateau(),
        keras.callbacks.LearningRateScheduler(min),
    ):
        with pytest.raises(ValueError, match="Compile with a plain rate"):
            model.fit(np.array([[2, 5, 3]]), np.array([0]), callbacks=callback)
    assert model.progress is None


def test_only_weighted_metrics_are_weighted_and_labels_may_be_one_hot(eager):
    model, ids = support.small_classifier(), np.array([[2, 5, 3], [2, 5, 3], [0, 0, 0]])
    right = int(np.argmax(model(ids)[0]))
    labels, weights = np.array([right, (right + 1) % 3, right]), np.array([3.0, 1.0, 9.0])
    found = []
    for form in (labels, np.eye(3)[labels]):
        model.compile(metrics=["accuracy"], weighted_metrics=["accuracy"])
        found.append(model.evaluate(ids, form, sample_weight=weights, verbose=0))
    assert found[0] == pytest.approx(found[1]) and found[0][1:] == [0.5, 0.75]


def test_a_nested_layer_that_xla_cannot_compile_switches_it_off():
    lookup = keras.layers.IntegerLookup(vocabulary=[7, 8], output_mode="multi_hot")
    inputs = keras.Input((1,), dtype="int64")
    model = support.Plain(inputs, keras.Sequential([lookup, keras.layers.Dense(1)])(inputs))
    model.compile("sgd", "mse")
    assert model.fit(np.array([[7], [8]]), np.ones(2), verbose=0).history["loss"][0] > 0
    assert not model.jit_compile


def test_keras_limits_one_callback_and_a_py_datasets_workers(eager):
    threads = set()

    class Rows(keras.utils.PyDataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            threads.add(threading.current_thread())
            return X[3 * index : 3 * index + 3], Y[3 * index : 3 * index + 3]

    model, seen = dense_model(support.Plain), []
    model.compile("sgd", "sparse_categorical_crossentropy")
    callback = keras.callbacks.LambdaCallback(on_test_end=seen.append)
    model.evaluate(X, Y, callbacks=callback, verbose=0)
    found = model.predict(Rows(workers=2, max_queue_size=2), verbose=0)
    assert len(seen) == 1 and threading.main_thread() not in threads
    support.assert_all_close(found, model(X))
    keras.config.set_max_epochs(2)
    keras.config.set_max_steps_per_epoch(3)
    try:
        with pytest.warns(UserWarning, match="Limiting"):
            model.fit(X, Y, batch_size=2, epochs=9, verbose=0)
    finally:
        keras.config.set_max_epochs(None)
        keras.config.set_max_steps_per_epoch(None)
    assert model.progress.step == 6


def test_a_skipped_update_is_counted(eager, caplog):
    model = support.linear_model()
    model.compile("sgd", "mse")
    rows = np.array([[1.0], [np.inf], [1.0]])
    history = model.fit(rows, np.ones(3), batch_size=1, verbose=0).history
    assert history["skipped_updates"] == [1] and "Skipped 1 update" in caplog.text
