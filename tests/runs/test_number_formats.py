"""A small model, on a model-written corpus whose targets write numbers in their own way."""

import logging

import pytest
import support
from inference import translating

import keras_unidrop as ud

CORPUS = translating.INPUTS / "localised.tsv"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("localised") / "run"
    training = {"steps": 400, "batch_tokens": 256, "peak_rate": 0.01, "keep": 1}
    ud.train(folder, {"model": support.SMALL, "training": training}, pairs=CORPUS, verbose=False)
    return ud.load(folder)


def test_it_gets_its_own_pairs_and_unseen_numbers_right(trained):
    pairs = dict(line.split("\t") for line in translating.lines_of(CORPUS.name)[1:])
    pairs["Das kostet -1.234.567,89 Euro."] = "That costs -1,234,567.89 euros."
    assert trained.translate(pairs.keys()) == list(pairs.values())


@pytest.mark.parametrize("name", translating.KEPT)
def test_it_keeps_values_and_fields_in_sentences_that_it_cannot_translate(trained, name):
    translating.assert_kept(trained, name)


def test_an_export_can_write_another_format(trained, tmp_path):
    trained.export(tmp_path / "export", format="ctranslate2", target_numbers="1 000,5", check=False)
    found = ud.load(tmp_path / "export").translate("Er zahlt 7.200,5 Euro.")
    assert found == "He pays 7 200,5 euros."


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "such as 1.000,5 are translated as 1,000.5"),
        ({"target_numbers": "1'000.5"}, "such as 1.000,5 are translated as 1'000.5"),
        ({"target_numbers": "keep"}, "copied as they are"),
    ],
)
def test_a_run_logs_the_formats_and_a_flag_overrules_them(flags, message, caplog):
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        support.task("translator", {"data": {"pairs": CORPUS, **flags}}).new_tokenizer()
    assert message in caplog.text


def test_a_format_is_refused_where_it_could_not_act():
    data = {"pairs": CORPUS, "copy": False, "target_numbers": "1,000.5"}
    with pytest.raises(ud.errors.InputError, match="for a model that copies"):
        support.task("translator", {"data": data})
