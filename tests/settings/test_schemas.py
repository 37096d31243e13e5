"""One declaration gives a setting its YAML key, its flag, its check and its sweep."""

import pytest

from keras_unidrop.analysis.ablation import studies
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.cli.training_flags import given_settings
from keras_unidrop.runs.identity import identity_of
from keras_unidrop.settings.resolve import flatten, resolve
from keras_unidrop.settings.schemas import SCHEMAS, TRANSLATION
from keras_unidrop.utils import setting

COMMANDS = {"translator": "train", "classifier": "train-classifier"}


def from_flags(*words, command="train"):
    return given_settings(build_parser().parse_args([command, "--out", "run", *words]))


def test_a_new_setting_needs_nothing_but_its_declaration(monkeypatch, capsys):
    declared = setting.Setting(0.0, setting.RATE, "how much to shake", sweep=(0.0, 0.5))
    monkeypatch.setitem(TRANSLATION.keys, "training.shake_rate", declared)
    assert resolve()["training"]["shake_rate"] == 0
    assert resolve({"training": {"shake_rate": 0.5}}) == resolve(from_flags("--shake-rate", "0.5"))
    with pytest.raises(ValueError, match=r"`training.shake_rate` must be a number in \[0, 1\)"):
        resolve(from_flags("--shake-rate", "2"))
    with pytest.raises(SystemExit):
        from_flags("--help")
    assert "how much to shake (default: 0.0)" in capsys.readouterr().out
    catalogue = studies.Catalogue("translator", identity_of("translator", resolve(), {}))
    (study,) = catalogue.studies(studies.request([], {"shake_rate": None}, None, [1]))
    assert [arm.settings()["shake_rate"] for arm in study.arms] == [0, 0.5]
    assert [arm.name for arm in study.arms] == ["unidrop", "shake_rate-0.5"]


@pytest.mark.parametrize("kind", SCHEMAS)
def test_every_sweepable_setting_is_set_by_its_flag(kind):
    for key, declared in SCHEMAS[kind].keys.items():
        if declared.sweep:
            flag = "--" + key.removeprefix("training.").replace(".", "-").replace("_", "-")
            words, value = ([], True) if declared.sweep[-1] is True else (["0.35"], 0.35)
            given = from_flags(flag, *words, command=COMMANDS[kind])
            assert flatten(resolve(given, schema=SCHEMAS[kind]))[key] == value


def test_a_rate_beside_the_switch_is_not_ignored():
    rates = resolve(from_flags("--unidrop", "off", "--unidrop-qkv", "0.2"))["unidrop"]
    assert (rates["qkv"], rates["attention"]) == (0.2, 0)
