import keras
import numpy as np
import pytest

import keras_unidrop as ud

DRAW = np.random.default_rng(0)
X, VALID, POOL = (DRAW.normal(size=(count, 3)).astype("float32") for count in (6, 20, 2000))
ONE_HOT = np.eye(3, dtype="float32")


def model_with(loss, activation=None):
    """Its logits are its inputs."""
    layer = keras.layers.Dense(3, activation, kernel_initializer="identity")
    model = keras.Sequential([keras.Input((3,)), layer])
    model.compile("sgd", loss, run_eagerly=True)
    return model


def fitted_on(model, labels, pool=POOL, **options):
    """Returns what `fit` got in the first round."""
    calls = []
    model.fit = lambda x, y, **more: calls.append((x, y, more)) or keras.callbacks.History()
    model.stop_training = False
    valid = VALID, labels(VALID)
    ud.self_train(model, (X, labels(X)), pool, validation_data=valid, batch_size=500, **options)
    return calls[0]


def sharpened(logits):
    return np.exp(2 * logits) / np.exp(2 * logits).sum(1, keepdims=True)


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_rows_of_labels_get_the_sharpened_probabilities(activation):
    loss = keras.losses.CategoricalCrossentropy(from_logits=activation is None)
    x, y, _ = fitted_on(model_with(loss, activation), lambda x: ONE_HOT[x.argmax(1)])
    is_labelled = (x[:, None] == X).all(2).any(1)
    assert is_labelled.mean() == pytest.approx(0.15, abs=0.001)
    np.testing.assert_allclose(y[~is_labelled], sharpened(x[~is_labelled]), atol=1e-5)
    np.testing.assert_equal(y[is_labelled], ONE_HOT[x[is_labelled].argmax(1)])


def test_numbers_of_classes_are_drawn_from_those_and_validation_inputs_are_left_out():
    pool = np.vstack([np.tile([[1.0, 0.5, 0.0]], (2000, 1)), VALID])
    model = model_with("sparse_categorical_crossentropy", "softmax")
    x, y, _ = fitted_on(model, lambda x: x.argmax(1), pool)
    assert not (x[:, None] == VALID).all(2).any()
    np.testing.assert_allclose(np.bincount(y[-2000:]) / 2000, sharpened(pool[:1])[0], atol=0.03)


def test_several_labels_keep_their_probabilities():
    x, y, _ = fitted_on(model_with("binary_crossentropy", "sigmoid"), lambda x: x > 0)
    np.testing.assert_allclose(y[-50:], 1 / (1 + np.exp(-x[-50:])), atol=1e-5)


def test_it_trains_and_undoes_clear_harm():
    model = model_with(keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    options = {"validation_data": (VALID, VALID.argmax(1)), "verbose": 0, "rounds": 2}
    history = ud.self_train(model, (X, X.argmax(1), np.ones(6)), POOL[:40], **options)
    assert len(history["val_loss"]) == 2 and history["val_loss"][1] < history["val_loss"][0]
    weights = model.get_weights()
    spoil = keras.callbacks.LambdaCallback(
        on_train_end=lambda _: model.set_weights([-each for each in weights])
    )
    with pytest.warns(UserWarning, match="clearly better before"):
        ud.self_train(model, (X, X.argmax(1)), POOL[:40], **options, callbacks=[spoil])
    np.testing.assert_equal(model.get_weights(), weights)


@pytest.mark.parametrize(
    ("loss", "pool", "options", "message"),
    [
        ("mse", POOL, {}, "cross-entropy"),
        ("binary_crossentropy", POOL[:, :2], {}, "arrays like `x`"),
        ("binary_crossentropy", VALID, {}, "no inputs but"),
        ("binary_crossentropy", POOL, {"epochs": 3}, "`rounds`"),
    ],
)
def test_mistakes_are_explained(loss, pool, options, message):
    with pytest.raises(ValueError, match=message):
        fitted_on(model_with(loss), lambda x: x > 0, pool, **options)
