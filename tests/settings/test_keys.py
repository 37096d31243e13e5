"""One declaration gives a setting its YAML key, its flag, its check and its sweep."""

import re

import pytest
from support import recipe

from keras_unidrop.analysis.ablation.catalogue import Catalogue, request
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.cli.training_flags import given_settings
from keras_unidrop.runs.training_run import identity_of
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.settings.parse import parse
from keras_unidrop.utils import setting

COMMANDS = {"translator": "train", "classifier": "train-classifier"}


def from_flags(*words, command="train"):
    return given_settings(build_parser().parse_args([command, "--out", "run", *words]))


def test_a_new_setting_needs_nothing_but_its_declaration(monkeypatch, capsys):
    declared = setting.Setting(0.0, setting.RATE, "how much to shake", sweep=(0.0, 0.5))
    monkeypatch.setitem(KEYS["translator"], "training.shake_rate", declared)
    assert recipe()["training.shake_rate"] == 0
    assert recipe({"training": {"shake_rate": 0.5}}) == recipe(from_flags("--shake-rate", "0.5"))
    with pytest.raises(ValueError, match=r"`training.shake_rate` must be a number in \[0, 1\)"):
        recipe(from_flags("--shake-rate", "2"))
    with pytest.raises(SystemExit):
        from_flags("--help")
    assert "how much to shake (default: 0.0)" in capsys.readouterr().out
    catalogue = Catalogue("translator", identity_of(recipe({"unidrop": "on"}), {}))
    (study,) = catalogue.studies(request([], {"shake_rate": None}, None, [1]))
    assert [arm.settings()["shake_rate"] for arm in study.arms] == [0, 0.5]
    assert [arm.name for arm in study.arms] == ["unidrop", "shake_rate-0.5"]


@pytest.mark.parametrize("kind", KEYS)
def test_every_sweepable_setting_is_set_by_its_flag(kind):
    for key, declared in KEYS[kind].items():
        if declared.sweep:
            flag = "--" + key.removeprefix("training.").replace(".", "-").replace("_", "-")
            words, value = ([], True) if declared.sweep[-1] is True else (["0.35"], 0.35)
            given = from_flags(flag, *words, command=COMMANDS[kind])
            assert parse(kind, given)[key] == value


def test_a_rate_beside_the_switch_is_not_ignored():
    rates = recipe(from_flags("--unidrop", "off", "--unidrop-qkv", "0.2")).section("unidrop")
    assert (rates["qkv"], rates["attention"]) == (0.2, 0)


@pytest.mark.parametrize("command", COMMANDS.values())
def test_help_starts_with_ten_flags(command, capsys):
    with pytest.raises(SystemExit):
        from_flags("--help", command=command)
    usage, first = capsys.readouterr().out.split("the flags that matter most:")
    flags = re.findall(r"^  (--[\w-]+)", first.split("\n\n")[0], re.M)
    assert len(flags) == 10 and {"--out", "--minutes", "--unidrop", "--from"} < {*flags}
    assert len(usage.splitlines()) < 12
