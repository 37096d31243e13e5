"""Our loops take Keras's arguments and callbacks, and give Keras's results."""

import weakref

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud

GENERATOR = np.random.default_rng(0)
X, Y = GENERATOR.normal(size=(20, 3)).astype("float32"), GENERATOR.integers(0, 2, 20)


def classifier(kind):
    inputs = keras.Input((3,))
    initializer = keras.initializers.GlorotUniform(seed=1)
    dense = keras.layers.Dense(
        2, "softmax", kernel_initializer=initializer, kernel_regularizer="l2"
    )
    model = kind(inputs, dense(inputs))
    optimizer = keras.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.5)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


class Rows(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return X[5 * index : 5 * index + 5], Y[5 * index : 5 * index + 5]


def dataset():
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(8)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"x": X, "y": Y, "batch_size": 8, "validation_split": 0.2},
        lambda: {"x": X, "y": Y, "sample_weight": np.arange(20.0), "validation_data": (X, Y)},
        lambda: {"x": X, "y": Y, "class_weight": {0: 3.0, 1: 0.5}, "initial_epoch": 1},
        lambda: {"x": dataset(), "validation_data": dataset(), "validation_freq": 2},
        lambda: {"x": dataset().repeat(), "steps_per_epoch": 2},
        lambda: {
            "x": Rows(),
            "callbacks": keras.callbacks.LearningRateScheduler(lambda e, r: r / 2),
        },
    ],
)
def test_fit_equals_keras_own(arguments):
    ours, stock = classifier(support.Plain), classifier(keras.Model)
    first, second = (
        m.fit(epochs=3, shuffle=False, verbose=0, **arguments()) for m in (ours, stock)
    )
    assert first.epoch == second.epoch
    assert first.history == {k: pytest.approx(v, rel=1e-4) for k, v in second.history.items()}
    support.assert_all_close(ours.get_weights(), stock.get_weights())
    assert ours.evaluate(X, Y, verbose=0) == pytest.approx(
        stock.evaluate(X, Y, verbose=0), rel=1e-4
    )


def test_epochs_of_5_8_and_4_batches_run_all_17():
    lengths = iter([5, 8, 4])
    spec = (tf.TensorSpec((1, 1)),) * 2
    data = tf.data.Dataset.from_generator(
        lambda: [(np.ones((1, 1)), np.zeros((1, 1)))] * next(lengths), output_signature=spec
    )
    model = support.linear_model()
    model.compile(keras.optimizers.SGD(1.0), support.output_as_loss)
    model.fit(data, epochs=3, verbose=0)
    assert model.get_weights()[0] == -17
    assert [record["step"] for record in model.progress.history] == [5, 13, 17]


def test_stock_callbacks(tmp_path, capsys):
    model = classifier(support.Plain)
    callbacks = [
        keras.callbacks.EarlyStopping(min_delta=9, patience=2, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.weights.h5", save_weights_only=True),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(str(tmp_path / "board")),
        keras.callbacks.ReduceLROnPlateau(),
    ]
    history = model.fit(X, Y, epochs=9, validation_data=(X, Y), callbacks=callbacks)
    assert history.epoch == [0, 1, 2]
    assert model.evaluate(X, Y, verbose=0)[0] == pytest.approx(history.history["val_loss"][0])
    assert len(list(tmp_path.glob("*.weights.h5"))) == 3
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 4
    assert list((tmp_path / "board" / "validation").glob("events*"))
    assert "val_accuracy" in capsys.readouterr().out


def test_keras_backup_and_restore_resumes_at_its_epoch(tmp_path):
    def crash(epoch, logs):
        if epoch == 2:
            raise RuntimeError("power cut")

    backup = keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))
    crashing = keras.callbacks.LambdaCallback(on_epoch_begin=crash)
    with pytest.raises(RuntimeError, match="power cut"):
        classifier(support.Plain).fit(X, Y, epochs=4, callbacks=[backup, crashing], verbose=0)
    assert classifier(support.Plain).fit(X, Y, epochs=4, callbacks=[backup], verbose=0).epoch == [
        2,
        3,
    ]


def test_a_subclassed_model_is_built_from_a_generator_without_losing_a_batch(two_replicas):
    class Own(ud.training.TrainerMixin, keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")

        def call(self, inputs):
            return self.dense(inputs)

    with two_replicas.scope():
        model = Own()
        model.compile(keras.optimizers.SGD(1.0), support.output_as_loss)
    model.fit(((np.ones((2, 1)), np.zeros(2)) for _ in range(3)), verbose=0)
    assert model.get_weights()[0] == -3


def test_our_pipeline_compiles_the_step_once(tokenizer, monkeypatch):
    traces = []
    data = ud.data.translation_dataset(
        support.pairs(), tokenizer, unidrop=ud.UniDropConfig(), batch_tokens=64
    )
    model = support.small_model(tokenizer.vocabulary_size, ud.UniDropConfig())
    model.compile()
    monkeypatch.setattr(model.optimizer, "scale_loss", lambda loss: traces.append(1) or loss)
    for _ in range(2):
        model.fit(data, epochs=2, verbose=0)
    assert len(data) > 1 and model.progress.data_epoch == 4
    # One trace, with no unknown dimension left for XLA to specialise on.
    assert len(traces) == 1
    assert all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(data.element_spec))


def test_many_shapes_get_a_warning():
    model = support.linear_model()
    model.compile("sgd", "mse")
    with pytest.warns(UserWarning, match="8 batch shapes"):
        model.fit(((np.ones((n, 1)), np.ones(n)) for n in range(1, 9)), verbose=0)


def test_mistakes_are_explained():
    model = support.linear_model()
    with pytest.raises(ValueError, match="compile"):
        model.fit(X[:, :1], Y)
    with pytest.raises(ValueError, match="one loss"):
        model.compile("sgd", {"a": "mse", "b": "mse"})
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"\[19, 20\]"):
        model.fit(X[:, :1], Y[1:])
    with pytest.raises(ValueError, match="no batches"):
        model.fit(dataset().take(0), verbose=0)


def test_nothing_keeps_a_trained_model_alive():
    model = support.linear_model()
    model.compile("sgd", "mse")
    model.fit(np.ones((4, 1)), np.ones(4), validation_split=0.5, verbose=0)
    references = [weakref.ref(each) for each in (model, model.weights[0].value, model._steps)]
    del model
    keras.backend.clear_session()
    assert [reference() for reference in references] == [None] * 3
