import pytest
import support
import yaml

import keras_unidrop as ud
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.settings.parse import from_keywords, parse


def resolve(*sources):
    return support.recipe(*sources).nested()


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "run.yaml"

    return write


def test_flags_lie_over_the_file_which_lies_over_the_preset(file):
    path = file("preset: tiny\nunidrop: {qkv: 0.2}\ntraining: {peak_rate: 5e-4, warmup_steps: 7}")
    settings = resolve(path, {"training.warmup_steps": 9})
    training = settings["training"]
    assert (training["batch_tokens"], training["peak_rate"], training["warmup_steps"]) == (
        4096,
        5e-4,
        9,
    )
    assert (settings["unidrop"]["residual"], settings["unidrop"]["qkv"]) == (0.15, 0.2)
    assert resolve(path, {"preset": "base"})["model"]["num_heads"] == 8


def test_a_later_budget_or_source_replaces_the_earlier_one(file):
    path = file("data: {source: a, target: b}\ntraining: {epochs: 5, minutes: 9}")
    settings = resolve(path, {"training.steps": 3, "data.pairs": "c"})
    assert [settings["training"][name] for name in ("steps", "epochs", "minutes")] == [
        3,
        None,
        None,
    ]
    assert [settings["data"][name] for name in ("source", "target", "pairs")] == [None, None, "c"]
    assert resolve(path, {"data.source": "c"})["data"]["target"] == "b"


def test_the_unidrop_switch(file):
    tuned = file("unidrop: {residual: 0.25, qkv: 0.3, head: 0.1}")
    off = ud.UniDropConfig(**resolve(tuned, {"unidrop": "off"})["unidrop"])
    assert off == ud.UniDropConfig.off().replace(residual=0.25)
    on = resolve(tuned, {"unidrop": "on"})["unidrop"]
    assert (on["qkv"], on["head"], on["attention"], on["token"]) == (0.3, 0.1, 0.1, 0.2)
    assert resolve(tuned, {"unidrop": "auto"}) == resolve()
    assert resolve(file("unidrop: off"), {"unidrop": "on"}) == resolve({"unidrop": "on"})
    assert resolve(file("unidrop: off")) == resolve({"unidrop": ud.UniDropConfig.off()})


@pytest.mark.parametrize(
    ("kind", "command"), [("translator", "train"), ("classifier", "train-classifier")]
)
def test_every_flag_is_a_keyword(kind, command):
    commands = build_parser()._subparsers._group_actions[0].choices
    flags = {flag: a.dest for a in commands[command]._actions for flag in a.option_strings}
    for own in ("-h", "--help", "--out", "--verbose", "--config"):
        del flags[own]
    assert {*flags.values()} == {"unidrop", *KEYS[kind]}
    for flag, key in flags.items():
        keyword = flag.removeprefix("--").replace("-", "_")
        assert from_keywords(kind, {keyword: True}) == [{key: not flag.startswith("--no-")}]
    assert from_keywords(kind, {"config": "a.yaml", "start_from": "b", "steps": None}) == [
        "a.yaml",
        {"start_from": "b"},
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"epoch": 3}, "`epoch`. Did you mean `epochs`"),
        ({"learning_rate": 0.1}, "Did you mean `peak_rate`"),
        ({"copy": True, "no_copy": True}, "given twice"),
        ({"unidrop": "strong"}, "'auto', 'on', 'off'"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, message):
    with pytest.raises(ud.errors.InputError, match=message):
        parse("translator", *from_keywords("translator", keywords))


def test_resolved_settings_resolve_to_themselves(file):
    settings = resolve(
        {"preset": "iwslt", "unidrop": {"head_schedule": [5, 9]}, "training.steps": 3}
    )
    assert resolve(file(yaml.safe_dump(settings))) == settings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(file, encoding):
    assert resolve(file("# für später\r\nseed: 7\r\ndata:\r\n", encoding))["seed"] == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "training: {warmup_step: 3}",
            "`training.warmup_step`. Did you mean `training.warmup_steps`",
        ),
        ("epochs: 3", "Did you mean `training.epochs`"),
        ("traning: {steps: 3}", "Did you mean `training`"),
        ("training: {learning_rate: 1}", "Did you mean `training.peak_rate`"),
        ("model: {zzz: 1}", "The keys here are: num_encoder_layers"),
        ("training: {steps: many}", "`training.steps` must be an integer"),
        ("training: {minutes: .nan}", "`training.minutes` must be a finite number"),
        ("unidrop: {qkv: 1.5}", "`qkv` must be"),
        ("preset: huge", "preset='huge'"),
        ("training: 3", "`training` must hold keys"),
        ("seed: 1\nseed: 2", "line 2: `seed` is set twice"),
        ("seed: 1\n\tpreset: mini", "line 2 is not valid YAML"),
        ("seed: !!python/object/apply:os.getcwd []", "line 1 is not valid YAML"),
        ("a: &a [1]\nb: [*a, *a]", "line 2: aliases"),
        ("- seed", "must hold keys"),
        ("#" * 2**21, "limit of 1 MiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_names_the_file_and_its_cause(file, text, message):
    with pytest.raises(ud.errors.InputError, match=f"run.yaml: .*{message}"):
        resolve(file(text))


def test_a_configs_structure_rate_is_the_tasks_layer_drop():
    settings = {"unidrop": ud.UniDropConfig(structure=0.3)}
    assert parse("translator", settings)["unidrop.decoder_layer"] == 0.3
    assert parse("classifier", settings)["unidrop.encoder_layer"] == 0.3
