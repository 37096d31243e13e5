"""The second-order penalties, against the closed forms of docs/analysis.md."""

import keras
import numpy as np
import pytest
import support

import keras_unidrop as ud
from keras_unidrop.errors import InputError

P, KEEP = 0.3, 0.4
GENERATOR = np.random.default_rng(1)
TOKENS = GENERATOR.normal(size=(1, 3, 2))
READOUT, LABEL = GENERATOR.normal(size=6), 0.7


def quadratic(dropout):
    """(w · dropout(x) − y)², in float64."""
    inputs = keras.Input((3, 2), dtype="float64")
    readout = keras.layers.Dense(1, use_bias=False, dtype="float64")
    model = support.Plain(inputs, readout(keras.layers.Flatten(dtype="float64")(dropout(inputs))))
    readout.set_weights([READOUT[:, None]])
    model.compile(loss=lambda y, found: keras.ops.square(y - found)[:, 0])
    return model


def derivatives(value):
    return 2 * (READOUT @ value.ravel() - LABEL) * READOUT, 2 * np.outer(READOUT, READOUT)


def penalties(dropout, **options):
    return ud.analysis.penalties(quadratic(dropout), (TOKENS, np.array([[LABEL]])), **options)


def assert_exact(found, group, expected):
    assert found.pop(group) == pytest.approx((expected, expected, 0), rel=1e-9)
    assert set(found.values()) == {(0, 0, 0)}


def test_feature_dropout_is_exact_on_a_quadratic_loss():
    _, hessian = derivatives(TOKENS)
    expected = P / (2 * (1 - P)) * hessian.diagonal() @ TOKENS.ravel() ** 2
    layer = ud.layers.FeatureDropout(P, dtype="float64")
    assert_exact(penalties(layer), "feature", expected)
    sampled = penalties(layer, draws=60)["feature"]
    assert 0 < abs(sampled.measured - expected) < 3 * sampled.error < expected


def test_structure_dropout_is_exact_on_a_quadratic_loss():
    inner = keras.layers.Dense(2, "tanh", dtype="float64")
    outputs = inner(TOKENS).numpy()
    (gradient, hessian), h = derivatives(outputs), (outputs - TOKENS).ravel()
    expected = -P * gradient @ h + P / 2 * h @ hessian @ h
    assert_exact(penalties(ud.layers.LayerDrop(inner, P, dtype="float64")), "structure", expected)


def test_data_dropout_is_exact_on_a_quadratic_loss():
    gradient, hessian = derivatives(TOKENS)
    x = (np.eye(3)[:, :, None] * TOKENS).reshape(3, 6)  # Each token alone.
    pairs = x @ hessian @ x.T
    own = -P * (x @ gradient).sum() + P / 2 * pairs.trace()
    expected = (1 - KEEP) * (own + P**2 / 2 * (pairs.sum() - pairs.trace()))
    assert_exact(penalties(ud.layers.WordDropout(KEEP, P, dtype="float64")), "data", expected)


def test_on_a_smooth_transformer_the_error_shrinks_with_the_amplitude_cubed():
    model = support.small_model(rates=ud.UniDropConfig(), activation="gelu", dtype="float64")
    before = [variable.numpy() for variable in model.variables]
    batch = support.batch_of(support.random_pairs(3, longest=4))
    coarse, fine = (
        ud.analysis.penalties(model, batch, amplitude=a, draws=3, seed=2) for a in (1e-2, 1e-3)
    )
    for group in ("feature", "structure", "data"):
        errors = [abs(found[group].estimate - found[group].measured) for found in (coarse, fine)]
        assert 500 < errors[0] / errors[1] < 2000, group
        assert errors[1] < 0.01 * abs(fine[group].measured), group
    support.assert_all_close(before, model.variables, 0)


def test_the_measured_penalty_is_that_of_the_layers_own_noise():
    rates = support.NO_DROPOUT.replace(encoder_layer=0.25)
    model = support.small_classifier(rates=rates)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))  # Unsmoothed.
    batch = np.array([[2, 5, 6, 3], [2, 7, 3, 0]]), np.array([0, 2])
    kept, dropped = sorted(
        {float(model.compute_loss(*batch, model(batch[0], training=True))) for _ in range(12)},
        key=lambda loss: abs(loss - model.compute_loss(*batch, model(batch[0]))),
    )
    found = ud.analysis.penalties(support.small_classifier(), batch, unidrop=rates)
    assert found["structure"].measured == pytest.approx(0.25 * (dropped - kept), abs=1e-6)


def test_wrong_arguments_are_named():
    model, batch = support.linear_model(), (np.ones((1, 1)), np.ones((1, 1)))
    with pytest.raises(InputError, match="compiled"):
        ud.analysis.penalties(model, batch)
    model.compile(loss="mse")
    for name, value in {"batch": {}, "draws": 1, "unidrop": ud.UniDropConfig()}.items():
        with pytest.raises(InputError, match=name):
            ud.analysis.penalties(model, **{"batch": batch, name: value})
