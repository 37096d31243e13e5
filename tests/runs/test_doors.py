"""The command, the one call and the user's own `fit` are three ways into one recipe."""

import sys

import numpy as np
import pandas as pd
import pytest
import support
import tiny_models
import yaml

import keras_unidrop as ud
from keras_unidrop.settings.parse import from_keywords

PAIRS = [*support.PAIRS * 2, *((f"zahl {n}", f"number {n}") for n in range(100, 130))]


def flags_of(keywords):
    return [word for k, v in keywords.items() for word in (f"--{k.replace('_', '-')}", v)]


@pytest.fixture(params=["translator", "from scratch", "pretrained"])
def job(request, tmp_path):
    """The command's name, the two functions, the data as files and in memory, and other flags."""
    if request.param == "translator":
        frame = pd.DataFrame(PAIRS, columns=["de", "en"])
        files = dict(zip(("source", "target"), support.write_pairs(tmp_path, PAIRS), strict=True))
        held = {"source": frame["de"], "target": frame["en"]}
        return "train", ud.train, ud.prepare, files, held, {**support.SMALL, "epochs": 4}
    frame = pd.DataFrame(support.REVIEWS * 2, columns=["text", "label"])
    frame.to_csv(tmp_path / "train.csv", index=False)
    model = (
        {"pretrained": tiny_models.bert(tmp_path / "bert")}
        if "pre" in request.param
        else support.SMALL_ENCODER
    )
    data = {"train": tmp_path / "train.csv"}, {"train": frame}
    functions = ud.train_classifier, ud.prepare_classifier
    return "train-classifier", *functions, *data, {**model, "epochs": 4}


def test_all_three_end_with_the_same_settings_and_weights(job, tmp_path, eager):
    command, train, prepare, files, in_memory, others = job
    status, _, err = support.command(command, "--out", tmp_path / "a", *flags_of(files | others))
    assert status == 0, err
    called = train(tmp_path / "b", **in_memory, **others, verbose=False)
    setup = prepare(**files, **others, verbose=False)
    setup.model.fit(setup.train, **setup.fit_arguments())
    fitted, stored = setup.finish(), ud.load(tmp_path / "a")
    assert setup.recipe.nested() == yaml.safe_load((tmp_path / "a/config.yaml").read_text())
    for each in (called, fitted):
        assert each.tokenizer.proto == stored.tokenizer.proto
        assert each.settings() == stored.settings()
        assert each.model.unidrop == stored.model.unidrop
        support.assert_all_close(each.model.get_weights(), stored.model.get_weights(), 1e-6)


def test_a_prepared_model_takes_any_call_of_compile_and_fit(eager):
    setup = ud.prepare(pairs=PAIRS, **support.SMALL, verbose=False)
    with pytest.raises(ValueError, match="not trained yet"):
        setup.finish()
    setup.compile(metrics=["accuracy"])
    history = setup.model.fit(setup.train, validation_data=setup.valid, epochs=2, verbose=0).history
    assert len(history["val_accuracy"]) == 2
    support.assert_all_close(setup.finish().model.get_weights(), setup.model.get_weights(), 0)
    with pytest.raises(ValueError, match="`tensorboard` writes into a run folder"):
        ud.prepare(pairs=PAIRS, tensorboard=True)


def test_a_prepared_program_resumes_with_a_larger_budget(tmp_path, eager):
    for steps in (2, 4):
        setup = ud.prepare(pairs=PAIRS, **support.SMALL, steps=steps, verbose=False)
        setup.model.fit(setup.train, **setup.fit_arguments(checkpoints=tmp_path))
    assert [record["step"] for record in setup.model.progress.history] == [4]
    assert setup.model.history.epoch == [0] and int(setup.model.optimizer.iterations) == 4


def test_the_parts_have_the_recipes_defaults():
    recipe = support.recipe({"training.steps": 10**5})
    model = support.small_model()
    model.compile()
    schedule = model.optimizer.get_config()["learning_rate"]["config"]
    assert {name: schedule[name] for name in ("peak_rate", "warmup_steps", "schedule")} | {
        "weight_decay": model.optimizer.weight_decay,
        "clip_norm": model.optimizer.global_clipnorm,
    } == recipe.optimizer
    defaults = ud.data.translation_dataset.__kwdefaults__
    assert defaults["batch_tokens"] == recipe["training.batch_tokens"]
    classifier = support.small_classifier()
    classifier.compile()
    chosen = support.task("classifier", {"data.train": support.REVIEWS * 2}).recipe
    assert classifier.loss.label_smoothing == chosen["training.label_smoothing"] == 0.1


@pytest.mark.parametrize("in_notebook", [True, False])
def test_a_notebook_gets_the_log_and_a_bar(in_notebook, tmp_path, monkeypatch, capsys, eager):
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    ud.train(tmp_path, pairs=PAIRS, **support.SMALL, steps=3)
    shown = capsys.readouterr().err
    assert "Dropout: none" in shown and "100%" in shown
    assert ("\r" in shown and "|" in shown) == in_notebook


def test_keywords_take_numpys_and_pandas_values():
    frames = [
        pd.DataFrame({"body": [f"text {i} {part}" for i in range(20)], "spam": [True, False] * 10})
        for part in "ab"
    ]
    keywords = {"train": frames, "text": frames[0].columns[:1], "class_weight": {True: 3}}
    keywords |= {"preset": np.str_("mini"), "ngrams": np.False_, "steps": np.int64(2)}
    task = support.task("classifier", *from_keywords("classifier", keywords))
    stored = yaml.safe_load(yaml.safe_dump(task.recipe.nested()))
    assert (stored["data"]["text"], stored["training"]["ngrams"]) == (["body"], False)
    rows, weights = task._train
    assert len(rows) == 36 and {*zip([y for _, y in rows], weights, strict=True)} == {
        ("true", 3),
        ("false", 1),
    }


@pytest.mark.parametrize(
    ("prepare", "keywords", "message"),
    [
        (ud.prepare, {"pairs": PAIRS, "columns": (1, 0)}, "`columns` says how to read a table"),
        (ud.prepare, {"source": ["a b", "c d"], "target": ["e f", "g h"]}, "pairs=.sources"),
        (ud.prepare_classifier, {"train": support.REVIEWS, "label": 0}, "`label` says how"),
    ],
)
def test_a_keyword_that_cannot_act_is_refused(prepare, keywords, message):
    with pytest.raises(ud.errors.InputError, match=message):
        prepare(**keywords)


def test_a_flag_overrules_what_a_stored_config_has_chosen():
    data = {"data.train": support.REVIEWS * 2}
    stored = support.task("classifier", data).recipe.nested()
    assert stored["training"]["refit_ngrams"]
    for flag in ({"training.ngrams": False}, {"data.valid": support.REVIEWS}):
        assert not support.task("classifier", stored, flag).recipe["training.refit_ngrams"]
