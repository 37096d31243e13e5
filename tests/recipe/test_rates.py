import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.dropout.rates import FIELDS
from keras_unidrop.recipe.presets import PRESETS
from keras_unidrop.recipe.rates import choose_for_any_model, describe_rates

DROP_RATES = [name for name, setting in FIELDS.items() if setting.sweep and name != "sequence_keep"]
EXAMPLES, EPOCHS = st.integers(1, 10**8), st.floats(0.01, 1000)


@given(st.sampled_from([*PRESETS]), EXAMPLES, EXAMPLES, EPOCHS, EPOCHS)
def test_less_data_or_more_passes_never_mean_less_dropout(preset, a, b, c, d):
    safer, riskier = (
        ud.auto_rates("translation", examples=examples, epochs=epochs, preset=preset)
        for examples, epochs in ((max(a, b), min(c, d)), (min(a, b), max(c, d)))
    )
    assert all(getattr(safer, name) <= getattr(riskier, name) for name in DROP_RATES)


def test_what_it_chooses_and_says(caplog):
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        much, little = (
            ud.auto_rates("translation", examples=examples, epochs=epochs)
            for examples, epochs in ((160_000, 5), (10_000, 100))
        )
    assert much == ud.UniDropConfig.off().without("residual")
    assert little == ud.UniDropConfig.off().replace(residual=0.1, subword=0.1)
    assert "Dropout: none. In about 5 passes over 160,000 pairs" in caplog.messages[0]
    assert "subword 0.1" in caplog.messages[1] and "would overfit" in caplog.messages[1]
    tuned = ud.auto_rates("classification", examples=500, epochs=20, pretrained=True)
    assert tuned == ud.UniDropConfig.off().replace(residual=0.1, attention=0.1)


@pytest.mark.parametrize(("epochs", "residual"), [(15, 0), (25, 0.1)])
def test_residual_dropout_waits_until_a_model_may_overfit(epochs, residual):
    rates = ud.auto_rates("translation", examples=47_000, epochs=epochs)
    assert rates == ud.UniDropConfig.off().replace(residual=residual)


@pytest.mark.parametrize(("epochs", "feature"), [(100, 0), (200, 0.1)])
def test_feature_dropout_waits_longer_in_a_shallow_model_with_subword_dropout(epochs, feature):
    rates = ud.auto_rates("translation", examples=10_000, epochs=epochs)
    assert (rates.qkv, rates.subword, rates.token, rates.decoder_layer) == (feature, 0.1, 0, 0)
    applied = choose_for_any_model("translator", 10_000, epochs, 10**6, 2, pretrained=False).rates
    assert (applied.qkv, applied.subword) == (0.1, 0)


def test_tiny_gets_less_residual_dropout_beside_the_other_dropouts():
    rates = ud.auto_rates("translation", examples=29_000, epochs=100, preset="tiny")
    assert (rates.residual, rates.qkv, rates.subword, rates.decoder_layer) == (0.15, 0.1, 0.1, 0)


@pytest.mark.parametrize("bad", [{"task": "tagging"}, {"examples": 0}, {"pretrained": True}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}`"):
        ud.auto_rates(**{"task": "translation", "examples": 5, "epochs": 5, **bad})


FD = "attention 0.1, activation 0.1, qkv 0.1"


@pytest.mark.parametrize(
    ("kind", "examples", "weights", "epochs", "layers", "wanted"),
    [
        ("translator", 10_000, 1.5e6, 10, 1, "none"),
        ("translator", 10_000, 1.5e6, 40, 1, f"residual 0.1, {FD}, output 0.1, token 0.2"),
        (
            "translator",
            10_000,
            4e7,
            40,
            6,
            f"residual 0.1, {FD}, output 0.1, decoder_layer 0.1, token 0.2",
        ),
        ("language model", 13_000, 6e5, 10, 1, f"{FD}, output 0.3"),
        ("language model", 13_000, 6e5, 20, 1, f"{FD}, output 0.5"),
        ("encoder", 5000, 4e5, 5, 0, "none"),
        ("encoder", 5000, 4e5, 50, 0, f"{FD}, output 0.1"),
        ("text encoder", 5000, 4e5, 5, 0, "residual 0.2, token 0.2"),
    ],
)
def test_the_rates_for_a_users_model(kind, examples, weights, epochs, layers, wanted):
    choice = choose_for_any_model(kind, examples, epochs, weights, layers, pretrained=False)
    assert describe_rates(choice.rates) == wanted
