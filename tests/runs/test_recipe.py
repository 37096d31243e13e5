"""What a run does where the user has not said."""

import dataclasses
import functools
import logging

import keras
import numpy as np
import pytest
import support
import tiny_models
import yaml
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.recipe import budget
from keras_unidrop.recipe.classifier import Examples, first_head_examples
from keras_unidrop.recipe.presets import PRESETS
from keras_unidrop.runs.tasks.base import Stage


@pytest.fixture
def translation(tmp_path):
    source, target = support.write_pairs(tmp_path, support.PAIRS * 3)
    return {"data": {"source": source, "target": target}, "model": support.SMALL}


@pytest.fixture
def fine_tuning(tmp_path):
    rows = [("text", "label"), *support.REVIEWS * 2]
    (tmp_path / "train.csv").write_text("".join(f"{text},{label}\n" for text, label in rows))
    encoder = tiny_models.bert(tmp_path / "bert", attention_probs_dropout_prob=0.15)
    return {"data": {"train": tmp_path / "train.csv"}, "pretrained": encoder}


def chosen(kind, *sources):
    return support.task(kind, *sources).recipe.nested()


def test_the_budget_decides_the_rates_and_the_schedule(translation):
    short, long, timed, endless = (
        chosen("translator", translation, {"training": end})
        for end in ({"epochs": 2}, {"steps": 9000}, {"minutes": 30}, {})
    )
    assert [each["unidrop"]["subword"] for each in (short, long, timed)] == [0, 0.1, 0.1]
    assert timed["training"]["schedule"] == "linear"
    assert endless["training"]["schedule"] == "inverse_sqrt"
    named = {"unidrop.qkv": 0.3, "training.epochs": 2}
    assert chosen("translator", translation, named)["unidrop"] == {**short["unidrop"], "qkv": 0.3}
    paper = chosen("translator", translation, {"unidrop": "on"})["unidrop"]
    assert paper == support.small_model(rates=ud.UniDropConfig()).unidrop.get_config()


@pytest.mark.parametrize(("cores", "factor"), [(2, 1.7), (8, 3.9)])
def test_more_cores_are_expected_to_make_more_passes(cores, factor):
    def passes(count):
        settings, speed = support.recipe({"training.minutes": 30}), budget.typical_speed(count, 0)
        return budget.expected_length(settings, 100, 500_000, speed, 100).passes

    assert passes(cores) / passes(1) == pytest.approx(factor, abs=0.05)


@given(st.sampled_from([*PRESETS]), st.integers(5, 10**6))
def test_a_warm_up_is_at_most_a_fifth_of_the_run(preset, steps):
    warmup = support.recipe({"preset": preset, "training.steps": steps})["training.warmup_steps"]
    assert warmup == min(PRESETS[preset].warmup_steps, steps // 5)
    assert (
        support.recipe({"training": {"steps": 5, "warmup_steps": 9}})["training.warmup_steps"] == 9
    )


@given(st.integers(100, 10**6), st.integers(1, 300), st.sampled_from([*PRESETS]))
def test_auto_rates_is_what_a_run_chooses(pairs, epochs, preset):
    rates = ud.auto_rates("translation", examples=pairs, epochs=epochs, preset=preset)
    assert support.recipe({"preset": preset, "training.epochs": epochs}, pairs=pairs).rates == rates


@pytest.mark.parametrize("kind", ["translator", "from scratch", "pretrained"])
def test_a_rate_or_a_switch_changes_nothing_but_dropouts(kind, translation, fine_tuning):
    sources = {
        "translator": ("translator", translation),
        "from scratch": ("classifier", fine_tuning, {"pretrained": None}),
        "pretrained": ("classifier", fine_tuning),
    }[kind]
    usual = support.task(*sources).recipe.values

    def changed(settings):
        values = support.task(*sources, settings).recipe.values
        return {key for key in values if values[key] != usual[key]}

    assert changed({"unidrop.qkv": 0.25}) == {"unidrop.qkv"}
    for switch in ("on", "off"):
        assert all(key.startswith("unidrop.") for key in changed({"unidrop": switch}))


def test_a_setting_that_shapes_no_dropout_is_refused():
    with pytest.raises(ValueError, match=r"`unidrop.whole_words` shapes word dropout"):
        support.recipe({"unidrop.whole_words": True})


def test_a_trial_that_is_continued_gets_what_the_new_budget_calls_for(
    translation, tmp_path, eager, caplog
):
    translation["data"] = {"pairs": support.PAIRS[:9], "valid_pairs": support.PAIRS[9:]}

    def train(epochs):
        model = ud.train(tmp_path / "run", translation, epochs=epochs, verbose=False).model
        stored = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
        assert stored["unidrop"] == model.unidrop.get_config()
        return stored

    with caplog.at_level(logging.INFO, "keras_unidrop"):
        trial, continued = train(1), train(4)
    assert "Dropout: none. In about one pass over 9 pairs" in caplog.text
    assert "Resuming from step" in caplog.text
    assert (trial["unidrop"]["residual"], continued["unidrop"]["residual"]) == (0, 0.1)
    fresh = chosen("translator", translation, {"training.epochs": 4})
    assert continued["unidrop"] == fresh["unidrop"] and continued["unidrop"]["subword"]
    assert continued["training"] == fresh["training"] != trial["training"]


def test_a_run_keeps_the_recipe_that_its_preset_had(translation, tmp_path, eager, monkeypatch):
    def train(epochs):
        settings = {"preset": "tiny", "training.epochs": epochs, "data.copy": False}
        ud.runs.train(tmp_path / "run", translation, settings, verbose=False)
        config = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
        rates = config["training"]["peak_rate"], config["training"]["weight_decay"]
        return *rates, config["unidrop"]["residual"]

    earlier = dataclasses.replace(
        PRESETS["tiny"], peak_rate=2e-3, weight_decay=0.0, auto_residual=None
    )
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "tiny", earlier)
        assert train(4) == (2e-3, 0, 0.3)
    assert train(4) == (2e-3, 0, 0.3)
    assert train(5) == (2e-3, 0, 0.15)


def test_a_setting_that_was_named_must_be_named_again(translation, tmp_path, eager):
    one_step = translation, {"training.steps": 1}
    ud.runs.train(tmp_path / "run", *one_step, {"training.peak_rate": 0.5}, verbose=False)
    with pytest.raises(ValueError, match=r"peak_rate \(was 0.5"):
        ud.runs.train(tmp_path / "run", *one_step)


def test_off_on_a_pretrained_encoder_keeps_its_own_dropouts(fine_tuning):
    expected = ud.UniDropConfig.off().replace(residual=0.1, attention=0.15)
    for switch in ("off", "auto", ud.UniDropConfig.off()):
        rates = chosen("classifier", fine_tuning, {"unidrop": switch})["unidrop"]
        assert ud.UniDropConfig(**rates) == expected
    none = chosen("classifier", fine_tuning, {"unidrop": "off", "unidrop.attention": 0})
    assert none["unidrop"]["attention"] == 0


@pytest.mark.parametrize(
    ("words", "heads", "length"), [(50, 4, 128), (150, 4, 256), (9000, 4, 512), (9000, 32, 256)]
)
def test_long_texts_are_read_as_far_as_the_memory_allows(words, heads, length):
    rows = [(f"{i} {'word ' * words}", "ab"[i % 2]) for i in range(20)]
    found = chosen("classifier", {"data.train": rows, "model.num_heads": heads})
    assert found["data"]["max_length"] == length


def test_a_classifier_reads_as_much_of_a_text_as_fit_did(tokenizer, eager):
    model = support.small_classifier(tokenizer.vocabulary_size, 2)
    assert ud.Classifier(model, tokenizer).max_length == 128
    model.compile()
    rows = [("hallo", "0"), ("welt", "1")]
    model.fit(ud.data.classification_dataset(rows, tokenizer, model.labels, max_length=300))
    assert ud.Classifier(model, tokenizer).max_length == 300


def test_adversarial_training_is_only_used_when_asked_for(fine_tuning):
    def shift(*sources):
        return chosen("classifier", fine_tuning, *sources)["training"]["adversarial"]

    assert (shift(), shift({"training.adversarial": 0.5})) == (0, 0.5)


def last_stage(task, model, tokenizer):
    trained = Stage(task.predictor(model, tokenizer), {}, "")
    return [*task.later_stages(trained, lambda model: {})][-1]


def pretrained(fine_tuning, labels, **arguments):
    folder = fine_tuning["pretrained"]
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(folder)
    arguments |= {"labels": labels} if labels else {"num_classes": 1}
    model = ud.models.TransformerClassifier.from_pretrained(folder, tokenizer, seed=1, **arguments)
    return model, tokenizer


@pytest.mark.parametrize("labels", [["bad", "good"], ["bad", "good", "odd"], None])
def test_a_fitted_head_predicts_before_any_update(fine_tuning, labels):
    words = labels or ["bad", "good"]
    rows = [(word, word if labels else str(50.5 + 10 * i)) for i, word in enumerate(words)] * 20
    model, tokenizer = pretrained(fine_tuning, labels, score_mean=40, score_std=3)
    encoder_before = model.get_backbone().get_weights()
    model.fit_head(ud.data.classification_dataset(support.examples(rows), tokenizer, labels))
    classifier = ud.Classifier(model, tokenizer)
    if labels:
        assert (classifier.predict(words).diagonal() > 0.9).all()
    else:
        assert classifier.classify(words) == pytest.approx([50.5, 60.5], abs=0.2)
    support.assert_all_close(model.get_backbone().get_weights(), encoder_before, 0)


@pytest.mark.parametrize(
    ("classes", "multi_label", "most"),
    [(20, False, 3000), (77, False, 3080), (500, False, 10_000), (77, True, 10_000)],
)
def test_the_first_head_gets_more_examples_for_more_classes(classes, multi_label, most):
    facts = Examples(10**5, 10**6, 100, [*map(str, range(classes))], multi_label, False, True)
    assert first_head_examples(facts) == most


def test_a_run_fits_the_head_once(fine_tuning, tmp_path, eager, caplog):
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        for steps in (1, 2):
            settings = (
                fine_tuning,
                {"training": {"steps": steps, "fit_head": True, "refit_head": False}},
            )
            classifier = ud.runs.train_classifier(tmp_path / "run", *settings, verbose=False)
    assert caplog.text.count("Fitting the head") == 1
    assert np.abs(classifier.model.get_layer("head").kernel).max() > 0.5  # It is drawn at 0.02.


@pytest.mark.parametrize(
    ("header", "row", "fits"),
    [
        ("text,label", lambda i: f"text {i},class{i % 19}", False),
        ("text,label", lambda i: f"text {i},class{i % 20}", True),
        ("text,label", lambda i: f"text {i},{i / 7}", True),
        ("sentence1,sentence2,label", lambda i: f"text {i},more {i},class{i % 20}", False),
        ("sentence1,sentence2,label", lambda i: f"text {i},more {i},{i / 7}", False),
    ],
)
def test_the_head_starts_at_random_for_pairs_and_for_few_classes(fine_tuning, header, row, fits):
    fine_tuning["data"]["train"].write_text("\n".join([header, *map(row, range(100))]))
    for switch in ("auto", "off"):
        assert (
            chosen("classifier", fine_tuning, {"unidrop": switch})["training"]["fit_head"] is fits
        )


def test_a_run_that_began_with_a_fitted_head_resumes(fine_tuning, tmp_path, eager, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("keras_unidrop.recipe.classifier._MANY_CLASSES", 0)
        ud.runs.train_classifier(tmp_path / "run", fine_tuning, {"training.steps": 1})
    ud.runs.train_classifier(tmp_path / "run", fine_tuning, {"training.steps": 2})
    settings = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["training"]
    assert (settings["steps"], settings["fit_head"]) == (2, True)


def test_auto_fits_the_head_anew_for_classes_on_a_pretrained_encoder(fine_tuning, tmp_path):
    def refits(*sources):
        return chosen("classifier", fine_tuning, *sources)["training"]["refit_head"]

    (tmp_path / "scores.csv").write_text(
        "text,label\n" + "".join(f"good {i},{i / 7}\n" for i in range(30))
    )
    assert refits()
    for other in (
        {"pretrained": None},
        {"model.pooling": "smooth_max"},
        {"data.train": tmp_path / "scores.csv"},
    ):
        assert refits(other) is False
    with pytest.raises(ValueError, match="--refit-head needs --pooling mean"):
        refits({"training.refit_head": True, "model.pooling": "smooth_max"})


@pytest.mark.parametrize(
    ("own_validation", "in_ablation", "learns"),
    [(False, False, True), (True, False, False), (False, True, False)],
)
def test_the_new_head_learns_only_validation_data_that_nobody_scores(
    fine_tuning, own_validation, in_ablation, learns
):
    valid = {"data.valid": fine_tuning["data"]["train"]} if own_validation else {}
    task = support.task("classifier", fine_tuning, valid)
    task.may_learn_validation = not in_ablation
    model, tokenizer = pretrained(fine_tuning, task.labels)
    stage = last_stage(task, model, tokenizer)
    finished = stage.predictor.model.get_layer("head").get_weights()
    assert stage.is_scored != learns and task.seen_texts().head_learnt_held_out == learns
    train, valid = task.batches(tokenizer, None)
    for learn_validation in (True, False):
        model.fit_head(train, validation=valid, learn_validation=learn_validation)
        is_same = np.allclose(model.get_layer("head").kernel, finished[0], rtol=1e-3, atol=1e-3)
        assert is_same == (learn_validation == learns)


@pytest.mark.parametrize("case", ["default", "switched off", "own validation"])
def test_the_ngrams_learn_only_validation_data_that_nobody_scores(tmp_path, case):
    # Each text is a letter that no other has, so only a model that has learnt it knows its label.
    rows = [(chr(0x4E00 + i) * 3, "ab"[i % 2]) for i in range(100)]
    settings = {
        "switched off": {"data.train": rows, "training.refit_ngrams": False},
        "own validation": {"data.train": rows[10:], "data.valid": rows[:10]},
    }.get(case, {"data.train": rows})
    task = support.task("classifier", settings)
    tokenizer = ud.data.Tokenizer.train([text for text, _ in rows], 500)
    model = support.small_classifier(tokenizer.vocabulary_size, 2, labels=task.labels)
    finished = last_stage(task, model, tokenizer).predictor
    accuracy = finished.evaluate(task.validation_rows())["accuracy"]
    assert (accuracy == 1) == (case == "default")


@pytest.mark.parametrize(
    "other",
    [
        {"training.ngrams": False},
        {"data.valid": support.REVIEWS},
        {"data.train": [(text, [label]) for text, label in support.REVIEWS * 2]},
    ],
)
def test_refitting_the_ngrams_is_refused_where_it_cannot_be_done(other):
    sources = {"data.train": support.REVIEWS * 2}, other
    assert chosen("classifier", *sources)["training"]["refit_ngrams"] is False
    with pytest.raises(ValueError, match="--refit-ngrams needs"):
        chosen("classifier", *sources, {"training.refit_ngrams": True})


@pytest.mark.parametrize("answers", [("bad", "good"), (["bad"], ["good"]), ("1.5", "3.5")])
def test_validation_decides_how_sure_a_fitted_head_is(fine_tuning, answers):
    labels = None if answers[0] == "1.5" else ["bad", "good"]
    model, tokenizer = pretrained(fine_tuning, labels, multi_label=isinstance(answers[0], list))

    @functools.cache
    def batches(order):
        rows = [*zip(("bad", "good"), answers[::order], strict=True)] * 4
        return list(ud.data.classification_dataset(rows, tokenizer, labels))

    def size(**arguments):
        model.fit_head(batches(1), **arguments)
        return np.linalg.norm(model.get_layer("head").kernel)

    assert size(validation=batches(-1)) < size() < size(validation=batches(1))
    assert size(validation=batches(-1), learn_validation=True) < 1e-3  # The two cancel out.
    with pytest.raises(ValueError, match="`learn_validation` needs `validation`"):
        size(learn_validation=True)


def test_weight_decay_spares_biases_and_norms_also_after_loading(tmp_path):
    model = support.small_model()
    model.compile(ud.training.adam(1.0, 1, weight_decay=0.5))
    model.set_weights([np.ones_like(weight) for weight in model.get_weights()])
    model.optimizer.build(model.trainable_variables)
    model.save(tmp_path / "model.keras")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        each.optimizer.apply([0 * weight for weight in each.trainable_variables])
        assert {(w.ndim, float(w.max())) for w in each.get_weights()} == {(1, 1.0), (2, 0.5)}


@pytest.mark.parametrize("stops_early", [False, True])
def test_compile_ends_at_zero_unless_the_epochs_are_only_a_bound(stops_early, eager):
    model, rates = support.small_model(), []
    model.compile()
    note = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: rates.append(float(model.optimizer.learning_rate))
    )
    stop = [keras.callbacks.EarlyStopping("loss", patience=99)] * stops_early
    model.fit(*support.batch_of(support.random_pairs(2)), epochs=10, callbacks=[note, *stop])
    shares = [rate / PRESETS["mini"].peak_rate for rate in rates]
    rising, short_warmup = np.arange(1, 11) / 400, [0.5, *np.arange(9, 0, -1) / 9]
    assert shares == pytest.approx(rising if stops_early else short_warmup)
