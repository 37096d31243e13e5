"""Every public name, argument, flag and setting of an earlier release is still there."""

import json
from pathlib import Path

import pytest
from stored import record_interface

from keras_unidrop.cli.parser import build_parser
from keras_unidrop.cli.training_flags import given_settings

RECORDS = sorted(Path(__file__).parent.glob("interface_*.json"))
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")
# Changes of a flag's action after which every old command line means the same.
WIDENED = {
    ("_StoreTrueAction", "BooleanOptionalAction"),
    ("_StoreAction", "_AppendAction"),
    ("_StoreAction", "_ExtendAction"),
}
# Defaults that became `None`, which means a value that suits the data.
AUTOMATIC = {("Translator.evaluate", "tokenize"), ("data.Tokenizer.train", "vocabulary_size")}


@pytest.fixture(params=RECORDS, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def takes_the_same_calls(old, new):
    """Whether the old parameters keep their places and defaults, and all others are optional."""
    in_order = [parameter for parameter in old if parameter[1] in POSITIONAL]
    added = [parameter for parameter in new if parameter not in old]
    return (
        new[: len(in_order)] == in_order
        and all(parameter in new for parameter in old)
        and all(len(parameter) == 3 or parameter[1].startswith("VAR") for parameter in added)
    )


def test_a_changed_signature_is_noticed():
    a, b = ["a", "POSITIONAL_OR_KEYWORD"], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert takes_the_same_calls([a], [a, b])
    for new in ([a], [b, a], [a, [*b[:2], "2"]], [a, b, ["c", "KEYWORD_ONLY"]]):
        assert not takes_the_same_calls([a, b], new)


def test_names_and_arguments(released):
    now = record_interface.signatures()
    assert released["signatures"].keys() <= now.keys()
    for name, old in released["signatures"].items():
        if old is not None:
            automatic = [p for p in now[name] if (name, p[0]) in AUTOMATIC and p[2:] == ["None"]]
            old = [next((new for new in automatic if new[:2] == p[:2]), p) for p in old]
            assert takes_the_same_calls(old, now[name]), name


def test_flags(released):
    now = record_interface.flags()
    for flag, old in released["flags"].items():
        new = now[flag]
        assert all(new[key] == old[key] for key in ("dest", "type", "required")), flag
        assert new["choices"] is None or set(old["choices"]) <= set(new["choices"]), flag
        change = old["action"], new["action"]
        assert change[0] == change[1] or change in WIDENED, flag
        # A flag that takes more words would swallow a positional argument, and `train` has none.
        takes_more = flag.startswith(("train", "ablate")) and change[1] == "_ExtendAction"
        assert new["nargs"] == old["nargs"] or (takes_more and new["nargs"] == "+"), flag


def test_settings_and_that_their_flags_reach_them(released):
    now = record_interface.settings()
    for kind, keys in released["settings"].items():
        assert set(keys) <= set(now[kind])
    for flag, old in released["flags"].items():
        if flag.startswith("train") and "." in old["dest"]:
            count = old["nargs"] if isinstance(old["nargs"], int) else 1
            values = [(old["choices"] or ["7"])[0]] * count
            parsed = build_parser().parse_args([*flag.split(), *values, "--out", "run"])
            assert [*given_settings(parsed)] == [old["dest"]]
