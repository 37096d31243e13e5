"""The flags and settings that name data reach the readers, and none drops a file."""

import pickle

import pandas as pd
import pytest
import support
import yaml

from keras_unidrop.analysis.ablation.api import _test_files
from keras_unidrop.cli import evaluation_data
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.cli.training_flags import given_settings
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.readers.lines import read_lines
from keras_unidrop.errors import InputError
from keras_unidrop.migration import lift_config
from keras_unidrop.runs.tasks import sources
from keras_unidrop.settings.parse import parse as parse_settings


@pytest.fixture(autouse=True)
def among_the_inputs(monkeypatch):
    monkeypatch.chdir(support.ROOT / "tests/data/readers/inputs")


def parse(line):
    return build_parser().parse_args(line.split())


def data_settings(line, kind="translator"):
    return parse_settings(kind, given_settings(parse(f"{line} --out run"))).section("data")


def test_evaluate_takes_several_references_and_several_files():
    def read(flags):
        return evaluation_data.sources_and_references(parse(f"evaluate run {flags}"))

    german, english, other = (list(read_lines(f)) for f in ("plain.de", "plain.en", "other.en"))
    assert read("--source plain.de --target plain.en --target other.en")[1] == [english, other]
    assert read("--source talk.de.xml --target talk.en.xml") == (german, [english])
    assert read("--pairs pairs.csv --pairs memory.tmx") == (german * 2, [english * 2])
    assert read("--pairs pairs.csv --languages en de") == (english, [german])
    with pytest.raises(InputError, match=r"2 source file.* 1 target file"):
        read("--source plain.de --source plain.de --target plain.en")
    with pytest.raises(InputError, match="--separator is for --pairs"):
        read("--source plain.de --target plain.en --separator ;")
    assert (
        len(evaluation_data.examples(parse("evaluate run --data plain.csv --data array.json")))
        == 120
    )


def test_train_and_ablate_use_every_file():
    flags = "--pairs pairs.csv memory.tmx --pairs translation.jsonl --languages en de"
    settings = data_settings(f"train {flags} --valid-source plain.en --valid-target plain.de")
    train, valid = map(as_pairs, sources.read_pairs(settings))
    assert train == valid * 3
    test = evaluation_data.ablation_test_files(
        parse("ablate --out a --test pairs.csv --test memory.tmx")
    )
    assert as_pairs(sources.pairs_in(settings, *_test_files("translator", test))) == valid * 2


def test_the_validation_labels_are_read_as_the_training_labels():
    line = "train-classifier --train fasttext_tab_several.txt --valid plain.csv --valid array.json"
    _, valid = sources.read_examples(data_settings(line, "classifier"))
    assert len(valid) == 120 and valid[0][1] == ("neg",)
    line = "train-classifier --train two_label_ids.tsv --regression"
    assert sources.read_examples(data_settings(line, "classifier"))[0][0][1] == "0,3"


def test_the_flags_that_settle_a_reading_reach_the_readers():
    for flags, count in [
        ("scores_with_na.csv --skip-unlabelled", 59),
        ("thousands.csv --decimal .", 4),
        ("line_breaks.xlsx --sheet Sheet", 6),
        ("first_row_as_header.csv --no-header", 4),
    ]:
        settings = data_settings(f"train-classifier --train {flags}", "classifier")
        train, _ = sources.read_examples(settings)
        assert evaluation_data.examples(parse(f"evaluate run --data {flags}")) == train
        assert len(train) == count


def test_na_stays_a_class_for_a_run_that_was_stored_before_the_question():
    stored = dict.fromkeys(("train", "valid", "text", "label", "tfds", "tfds_dir"))
    assert lift_config({"data": stored})["data"]["skip_unlabelled"] is False
    assert "skip_unlabelled" not in lift_config({"data": {"train": "a.csv"}})["data"]


def test_settings_hold_data_and_can_still_be_stored():
    frame = pd.DataFrame({"body": ["a b", "c d"], "kind": ["x", "y"], "w": [1, 0.5]})
    given = {"train": frame, "weight": "w", "valid": (["e f"], ["x"])}
    settings = parse_settings("classifier", parse_settings("classifier", {"data": given}).values)
    settings = settings.nested()
    train, valid = sources.read_examples(pickle.loads(pickle.dumps(settings))["data"])
    assert train == [(("a b",), "x", 1), (("c d",), "y", 0.5)] and valid == [(("e f",), "x")]
    assert yaml.safe_load(yaml.safe_dump(settings))["data"]["train"] is None
    pairs = parse_settings(
        "translator", {"data": {"pairs": [("a", "b")], "valid_pairs": [("c", "d")]}}
    ).section("data")
    assert [*map(as_pairs, sources.read_pairs(pairs))] == [[("a", "b")], [("c", "d")]]
