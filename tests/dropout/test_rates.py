import dataclasses
import json

import pytest

import keras_unidrop as ud

RATES = (
    *("residual", "attention", "activation", "qkv", "output"),
    *("encoder_layer", "decoder_layer", "head", "token"),
)


@pytest.mark.parametrize("value", [-0.1, 1.5, float("nan"), "0.1", True])
@pytest.mark.parametrize("name", [*RATES, "sequence_keep", "masked_heads"])
def test_a_bad_rate_names_its_argument(name, value):
    with pytest.raises(ValueError, match=f"`{name}`.*{value}"):
        ud.UniDropConfig(**{name: value})


def test_only_the_keep_probability_may_be_one():
    assert not ud.UniDropConfig(sequence_keep=1).deletes_tokens
    with pytest.raises(ValueError, match="token"):
        ud.UniDropConfig(token=1)


def test_without_switches_off_a_dropout_or_a_group():
    rates = ud.UniDropConfig(head=0.1, masked_heads=2)
    assert rates.without("qkv") == rates.replace(qkv=0)
    assert rates.without("feature") == rates.replace(attention=0, activation=0, qkv=0, output=0)
    assert rates.without("data") == rates.replace(token=0)
    assert rates.without("feature", "structure", "data") == ud.UniDropConfig.off()
    assert ud.UniDropConfig.off().residual is None
    with pytest.raises(ValueError, match="'features'"):
        rates.without("features")


def test_the_decoder_input_can_only_be_blanked():
    assert ud.UniDropConfig(data_mode="blank", data_side="both").blanks_tokens
    with pytest.raises(ValueError, match="blank"):
        ud.UniDropConfig(data_side="target")


def test_it_is_frozen_and_survives_json():
    rates = ud.UniDropConfig(head=0.2, head_schedule=(10, 100))
    assert ud.UniDropConfig.from_config(json.loads(json.dumps(rates.get_config()))) == rates
    with pytest.raises(dataclasses.FrozenInstanceError):
        rates.qkv = 0.5
