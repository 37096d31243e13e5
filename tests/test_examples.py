import json
import re
import runpy

import keras
import pytest
import support
import tiny_models
import yaml

import keras_unidrop as ud
from keras_unidrop.recipe.presets import Preset
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.settings.parse import flatten, from_keywords
from keras_unidrop.storage.saved_model import verification

EXAMPLES = support.ROOT / "examples"


def run(name, *arguments):
    return support.run_python(EXAMPLES / name, *arguments)


def last_number(text):
    return float(re.findall(r"\d+\.\d+", text)[-1])


@pytest.fixture
def run_shrunk(monkeypatch, capsys, eager):
    """Runs an example's `main` here, on a small model and a few sentences."""

    def few_pairs(folder):
        folder.mkdir()
        return dict.fromkeys(("train", "valid", "test"), support.write_pairs(folder))

    monkeypatch.setattr(ud.data, "write_toy_corpus", few_pairs)
    monkeypatch.setattr(
        Preset, "architecture", lambda _: {**support.SMALL, "normalize_first": True}
    )
    monkeypatch.setattr(verification, "check_answers", lambda *_: None)  # It starts a process.

    def run_main(name, *arguments):
        runpy.run_path(str(EXAMPLES / name))["main"](*map(str, arguments))
        return capsys.readouterr().out

    return run_main


@pytest.mark.slow
def test_translation_with_fit(run_shrunk, tmp_path):
    assert "BLEU" in run_shrunk("translate_with_fit.py", tmp_path, 1)
    assert ud.load(tmp_path / "serving").translate("Der Hund schläft.")


@pytest.mark.slow
def test_back_translation(run_shrunk, overfitted, tmp_path, monkeypatch):
    asked = {}
    monkeypatch.setattr(ud, "train", lambda out, **flags: asked.update(flags) or overfitted)
    assert "BLEU 100" in run_shrunk("back_translation.py", tmp_path, 4)
    assert support.task("translator", *from_keywords("translator", asked)).recipe.stage_budget


def test_classification_with_fit(run_shrunk, tmp_path):
    write_reviews(tmp_path)
    encoder = tiny_models.bert(tmp_path / "bert")
    printed = run_shrunk("classify_with_fit.py", tmp_path / "train.csv", tmp_path, encoder, 1)
    assert "macro-F1" in printed
    assert ud.load(tmp_path / "serving").classify("good bed") in dict(support.REVIEWS).values()


def write_reviews(folder):
    rows = [("text", "label"), *support.REVIEWS * 4]
    (folder / "train.csv").write_text("".join(f"{text},{label}\n" for text, label in rows))
    return folder / "train.csv"


@pytest.mark.slow
def test_apply_on_a_tutorials_classifier(run_shrunk, tmp_path):
    printed = run_shrunk("apply_to_classifier.py", write_reviews(tmp_path), 20)
    assert printed.count("LayerDrop") == 2 and "Not reached" not in printed
    assert last_number(printed) == 1


@pytest.mark.hub
def test_apply_on_a_keras_hub_classifier(run_shrunk, tmp_path):
    from keras_hub import models

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "odd"]
    models.BertBackbone(len(pieces), 1, 2, 8, 12).save_to_preset(str(tmp_path / "bert"))
    models.BertTokenizer(vocabulary=pieces).save_to_preset(str(tmp_path / "bert"))
    out = tmp_path / "out.keras"
    printed = run_shrunk("apply_to_keras_hub.py", write_reviews(tmp_path), out, tmp_path / "bert")
    assert "FD-2" in printed and "Not reached" not in printed
    assert keras.saving.load_model(out).predict(["good soup"], verbose=0).shape == (1, 3)


@pytest.mark.slow
def test_the_layers_in_your_own_model():
    assert last_number(run("own_model.py")) > 0.95


@pytest.mark.slow
def test_word_dropout_in_your_own_pipeline():
    texts = re.findall(r"label 0: (.*)", run("own_pipeline.py"))
    assert len(texts) == 4 and len(set(texts)) > 1
    assert all("not" in text.split() for text in texts)


@pytest.mark.slow
def test_the_step_for_your_own_model():
    printed = run("own_distributed_model.py", "cpu:0,cpu:1")
    assert "2 replica(s)" in printed and last_number(printed) < 0.1


@pytest.mark.slow
def test_a_tfds_data_set_in_python_and_on_the_command_line(tmp_path, eager):
    assert "target_segments" in run("tfds_translation.py", tmp_path)
    (tmp_path / "small.yaml").write_text(json.dumps({"model": support.SMALL}))
    status, _, err = support.command(
        *("train", "--tfds", tmp_path / "tfds" / "toy_translation", "--languages", "en", "de"),
        *("--config", tmp_path / "small.yaml", "--steps", 1, "--out", tmp_path / "run"),
    )
    assert status == 0, err
    assert "Held out 400 of 8,000 pairs" in err.replace("8000", "8,000")


def test_the_commented_settings_are_all_the_defaults():
    listed = flatten(yaml.safe_load((EXAMPLES / "settings.yaml").read_text()))
    assert listed.keys() == KEYS["translator"].keys()
    assert support.recipe(listed).values == support.recipe({"unidrop": "on"}).values


@pytest.mark.parametrize(
    ("name", "width", "tokens"),
    [("iwslt14", 512, 4096), ("multi30k_tiny", 128, 8192), ("base_8_gpus", 512, 32768)],
)
def test_a_recipe_resolves(name, width, tokens):
    settings = support.recipe(EXAMPLES / "recipes" / f"{name}.yaml").nested()
    training = settings["training"]
    assert settings["model"]["hidden_dim"] == width
    assert training["batch_tokens"] * training["accumulation_steps"] == tokens


@pytest.mark.slow
def test_the_tuner_prints_the_best_rates():
    assert re.search(r"'feature': 0.*'structure': 0.*'data': 0", run("tune_rates.py"))
