"""What earlier releases stored still opens, gives the same answers and goes on training."""

import json
import logging
import shutil
from pathlib import Path

import pytest
import support
from stored import write_sample

import keras_unidrop as ud
from keras_unidrop.inference.loading import load_trainable_translator
from keras_unidrop.settings.parse import parse
from keras_unidrop.storage import run_folder


def slow(*versions):
    """Marks the samples whose ablation has the same format as another's."""
    return [pytest.param(version, marks=pytest.mark.slow) for version in versions]


@pytest.fixture(params=range(1, run_folder.FORMAT_VERSION + 1))
def sample(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format_{request.param}.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize("suffix", ["", "_export"])
def test_runs_and_exports_answer_as_they_did(sample, suffix):
    expected = json.loads((sample / "answers.json").read_text())
    products = (ud.load(sample / f"{kind}{suffix}") for kind in ("translator", "classifier"))
    found = write_sample.answers(*products)
    assert found["texts"] == expected["texts"]
    assert found["numbers"] == pytest.approx(expected["numbers"], abs=1e-4)


@pytest.mark.parametrize("sample", [3, 4, 5, 6], indirect=True)
def test_a_stored_translator_splits_and_copies_as_it_did(sample):
    expected = json.loads((sample / "answers.json").read_text())["lines"]
    found = ud.load(sample / "translator_ctranslate2").translate(expected.keys(), beam_size=1)
    assert found == list(expected.values())


def test_runs_train_on(sample, caplog, eager):
    stored = {kind: support.metrics(sample / kind) for kind in ("translator", "classifier")}
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        found = write_sample.answers(*write_sample.train(sample, 202))
    assert caplog.text.count("Resuming from step 200") == 2
    assert found["texts"][3:] == json.loads((sample / "answers.json").read_text())["texts"][3:]
    for kind, records in stored.items():
        before = next(record for record in records if record["step"] == 200)
        *_, last, _ = support.metrics(sample / kind)
        assert last["step"] == 202
        assert last["val_loss"] == pytest.approx(before["val_loss"], rel=0.3, abs=0.1)
        assert json.loads((sample / kind / "run.json").read_text())["format_version"] == 6


@pytest.mark.parametrize(("kind", "rule"), [("translator", "exact text"), ("classifier", "row")])
@pytest.mark.parametrize("sample", [1], indirect=True)
def test_a_run_keeps_its_rule_for_holding_out(sample, kind, rule):
    assert run_folder.header_of(sample / kind)["held_out_by"] == rule


def test_stored_settings_with_second_spellings_are_read(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "data: {tsv: a.txt, valid_tsv: null, columns: [0, 1]}\ntraining: {decay_vectors: false}"
    )
    data = parse("translator", tmp_path / "config.yaml").section("data")
    assert (data["pairs"], data["separator"], data["columns"]) == ("a.txt", "tab", None)


@pytest.mark.parametrize("sample", [2, 5, *slow(3, 4, 6)], indirect=True)
def test_an_ablation_is_found_to_be_done(sample):
    expected = json.loads((sample / "ablation/results.json").read_text())
    assert write_sample.ablate(sample)["studies"] == expected["studies"]
    assert not (sample / "ablation/runs").exists()


@pytest.mark.parametrize("sample", [1], indirect=True)
def test_a_ctranslate2_export_answers_as_it_did(sample):
    """It is format 1's translator after `export --format ctranslate2`."""
    shutil.unpack_archive(Path(__file__).with_name("ctranslate2_1.zip"), sample / "ctranslate2")
    found, expected = (
        ud.load(sample / name).score(support.SOURCES, support.TARGETS)
        for name in ("ctranslate2", "translator")
    )
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("sample", [1], indirect=True)
def test_an_export_that_does_not_describe_its_model_can_be_trained_further(sample):
    run, rebuilt = (
        load_trainable_translator(sample / f"translator{end}") for end in ("", "_export")
    )
    assert rebuilt.model.get_config()["num_heads"] == 2
    assert rebuilt.tokenizer.proto == run.tokenizer.proto
    support.assert_all_close(rebuilt.model.get_weights(), run.model.get_weights(), 0)
    assert not (run.split_sentences or run.copy or rebuilt.split_sentences or rebuilt.copy)


@pytest.mark.parametrize("sample", [6], indirect=True)
@pytest.mark.parametrize("suffix", ["", "_export", "_ctranslate2"])
def test_a_pretrained_translator_answers_as_it_did(sample, suffix):
    expected = json.loads((sample / "pretrained.json").read_text())
    found = ud.load(sample / f"pretrained{suffix}").score(write_sample.TEXTS, write_sample.TEXTS)
    assert found == pytest.approx(expected, abs=1e-3)
