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


def test_a_groups_rate_changes_that_group_and_gives_way_to_a_named_field():
    features = dict.fromkeys(("attention", "activation", "qkv", "output"), 0.2)
    assert ud.UniDropConfig(feature=0.2) == ud.UniDropConfig(**features)
    assert ud.UniDropConfig(feature=0.2, qkv=0.1) == ud.UniDropConfig(**features | {"qkv": 0.1})
    assert ud.UniDropConfig(data=0.3) == ud.UniDropConfig(token=0.3)
    off = ud.UniDropConfig.off()
    assert off.replace(feature=0.2, data=0.3) == off.replace(**features, token=0.3)
    for group in ("feature", "structure", "data"):
        with pytest.raises(ValueError, match=f"`{group}`"):
            ud.UniDropConfig(**{group: 1.5})


@pytest.mark.parametrize(
    ("rates", "translators", "classifiers"),
    [
        (ud.UniDropConfig(), (0, 0.1), (0.1, 0)),
        (ud.UniDropConfig(structure=0.3), (0, 0.3), (0.3, 0)),
        (ud.UniDropConfig(structure=0.3, encoder_layer=0.2), (0.2, 0.3), (0.2, 0)),
        (ud.UniDropConfig.off().replace(structure=0.3), (0, 0.3), (0.3, 0)),
        (ud.UniDropConfig(structure=0.3).without("structure"), (0, 0), (0, 0)),
    ],
)
def test_the_structure_rate_is_that_of_the_tasks_layer_drop(rates, translators, classifiers):
    rates = ud.UniDropConfig.from_config(rates.get_config())
    for has_decoder, expected in ((True, translators), (False, classifiers)):
        found = rates.for_task(has_decoder=has_decoder)
        assert (found.encoder_layer, found.decoder_layer) == expected
        assert "structure" not in found.get_config()
