"""A classifier's run with unlabelled texts. The texts are model-written."""

import logging
import os
import signal

import keras
import numpy as np
import pandas as pd
import pytest
import support
import tiny_models

import keras_unidrop as ud
from keras_unidrop.errors import InputError, TrainingInterrupted
from keras_unidrop.runs.tasks import pseudo_labels
from keras_unidrop.runs.tasks.pseudo_labels import PseudoLabels
from keras_unidrop.settings.parse import from_keywords

WORDS = "red", "green", "blue"
ROWS = [(f"{word} {thing}", word) for thing in ("car", "hat", "cup", "pen") for word in WORDS]
VALID = [(f"{word} {thing}", word) for thing in ("box", "bag", "key", "map") for word in WORDS]
POOL = [f"{word} {n} {thing}" for thing in ("car", "hat") for n in range(8) for word in WORDS]
FLAGS = {
    "train": ROWS,
    "valid": VALID,
    "unlabelled": POOL,
    "batch_size": 16,
    **support.SMALL_ENCODER,
}


def task(**flags):
    return support.task("classifier", *from_keywords("classifier", FLAGS | flags))


def train(folder, **flags):
    return ud.train_classifier(folder, **FLAGS | {"steps": 8, "ngrams": False} | flags)


def pool_of(**flags):
    return sorted(" + ".join(texts) for texts in task(**flags)._pool)


def test_lines_tables_folders_and_lists_give_the_same_pool(tmp_path):
    texts = [f"{text}, please" for text in POOL]
    frame = pd.DataFrame({"id": range(len(texts)), "text": texts})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    (tmp_path / "a.txt").write_text("\ufeff" + "\r\n\r\n".join(texts[::-1] * 2))
    (tmp_path / "many").mkdir()
    for name, text in [*enumerate(texts), (".DS_Store", "junk")]:
        (tmp_path / "many" / str(name)).write_text(text)
    files = [tmp_path / name for name in ("a.csv", "a.jsonl", "a.txt", "many")]
    for given in [
        *files,
        [frame[:9], frame[9:]],
        [*map(str, files)],
        frame,
        frame["text"],
        [*texts, None, np.nan],
    ]:
        assert pool_of(unlabelled=given) == sorted(texts)


def test_rows_of_the_training_table_with_no_label_can_be_the_pool(tmp_path):
    frame = pd.DataFrame([*ROWS, *((text, None) for text in POOL)], columns=["body", "kind"])
    frame.to_csv(path := tmp_path / "a.csv", index=False, sep=";")
    for given in (path, frame):
        both = task(train=given, unlabelled=given, text="body", label="kind")
        assert len(both._train.rows) == len(ROWS) and sorted(both._pool) == sorted(zip(POOL))
    with pytest.raises(InputError, match="--unlabelled too"):
        task(train=path, text="body", label="kind")


@pytest.mark.parametrize(
    ("header", "line", "flags"),
    [
        ("subject,text,label", "{text},see {text} below,{label}", {"text": 0}),
        ("ticket,team", "{text},{label}", {}),
        ("", "{text}~{label}", {"separator": "~"}),
        ("", "{label} {text}", {}),
    ],
)
def test_a_pool_in_the_training_files_layout_is_read_as_that_is(header, line, flags, tmp_path):
    for name, rows in (("train", ROWS), ("pool", VALID + [(text, "red") for text in POOL])):
        lines = [line.format(text=f"my {text}", label=label) for text, label in rows]
        (tmp_path / name).write_text("\n".join([header, *lines]).strip())
    valid = [(f"my {text}", label) for text, label in VALID]
    found = pool_of(train=tmp_path / "train", valid=valid, unlabelled=tmp_path / "pool", **flags)
    assert found == sorted(f"my {text}" for text in POOL)


def test_validation_rows_with_no_label_stay_beside_a_pool_in_the_training_table():
    def table(rows, blank):
        return pd.DataFrame(
            [(t, f'["{y}", "any"]') for t, y in rows] + blank, columns=["text", "labels"]
        )

    train, valid = table(ROWS, [(text, "") for text in POOL]), table(VALID, [("grey box", "")])
    assert len(task(train=train, unlabelled=train, valid=valid)._valid.rows) == len(VALID) + 1


def test_no_validation_text_is_in_the_pool():
    disguised = [text.upper().replace(" ", "\u00a0") for text, _ in VALID + ROWS]
    assert pool_of(unlabelled=POOL + disguised) == sorted(POOL)
    decomposed = [(f"{text} cafe\u0301", label) for text, label in VALID]
    assert pool_of(valid=decomposed, unlabelled=POOL + [t for t, _ in decomposed]) == sorted(POOL)
    scored = task()
    scored.leave_out_of_pool([((POOL[0].upper(),), "red")])
    assert sorted(scored._pool) == sorted(zip(POOL[1:]))
    held_out = task(train=ROWS + VALID, valid=None, unlabelled=POOL + disguised)
    assert held_out._valid.rows and len(held_out._pool) == len(POOL)
    train, valid = ([((text, "topic"), y) for text, y in rows] for rows in (ROWS, VALID))
    pairs = [(text, "topic") for text in POOL] + [("other", VALID[0][0]), ("topic", VALID[1][0])]
    assert pool_of(train=train, valid=valid, unlabelled=pairs) == sorted(
        f"{t} + topic" for t in POOL
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"unlabelled": ["missing.txt", "too.csv"]}, "missing.txt does not exist"),
        ({"unlabelled": [text for text, _ in VALID]}, "12 of them are in the training or"),
        ({"unlabelled": ROWS}, "must hold texts, but item 0"),
        ({"unlabelled": iter(POOL)}, "not an iterator"),
        ({"unlabelled": None, "pool_size": 5}, "`pool_size` is for unlabelled"),
        ({"steps": 1}, "needs 2 `steps`"),
    ],
)
def test_mistakes_are_explained(flags, message):
    with pytest.raises(InputError, match=message):
        task(**flags)


def test_the_budget_is_shared_and_bounds_the_pool():
    many = [f"red {number}" for number in range(3000)]
    short = task(unlabelled=many, steps=40)
    assert (short._first.recipe.last_step(1), short.recipe.last_step(1)) == (10, 30)
    assert short.recipe["training.steps"] == 40 and len(short._pool) == pytest.approx(480, abs=1)
    assert 1 - short._mix.pool / short._mix.size == pytest.approx(0.15, abs=0.02)
    timed, usual = task(minutes=8), task(unlabelled=None, ngrams=False)
    assert timed._first.recipe.budget == {"steps": 150, "epochs": None, "minutes": 2}
    assert timed.recipe.fit_budget["minutes"] == 6
    assert task(unidrop="off")._first.recipe.rates == usual.recipe.rates
    assert task(epochs=4)._first.recipe.last_step(1) == 4 * 60 / 16 / 3
    assert task(unlabelled=many).recipe.last_step(1) == 450


def test_a_runs_recorded_rate_gives_both_stages_theirs_again():
    usual = task()
    for each in (usual, task(peak_rate=usual.recipe["training.peak_rate"])):
        first, last = (
            recipe.optimizer["peak_rate"] for recipe in (each._first.recipe, each.recipe)
        )
        assert (first, last) == (2e-3, 1.2e-3)


def test_the_noise_is_unidrops_unless_named():
    rates = task().recipe.rates
    assert (rates.qkv, rates.sequence_keep, rates.token, rates.encoder_layer) == (0.1, 0, 0.25, 0)
    named = task(unidrop_qkv=0, unidrop_sequence_keep=0.5).recipe.rates
    assert named == rates.replace(qkv=0, sequence_keep=0.5)
    assert task(unidrop="off").recipe.rates.token == 0


def test_each_text_gets_the_clean_models_sharpened_answer(eager):
    flags = FLAGS | {"steps": 12, "weight_decay": 0, "class_weight": {"red": 4}}
    setup = ud.prepare_classifier(**flags, validate_every=9, verbose=False)
    with pytest.raises(Exception, match="fit_arguments"):
        next(iter(setup.train))
    (teacher,) = (c for c in setup.fit_arguments()["callbacks"] if isinstance(c, PseudoLabels))
    setup.model.progress = ud.training.Progress(data_position=1)
    teacher.set_model(setup.model)
    teacher.set_params({"steps": 9})
    teacher.on_epoch_begin(0)
    classifier = ud.Classifier(setup.model, setup.tokenizer)
    sharpened = classifier.predict([text for (text,) in setup._task._pool]) ** 2
    wanted = np.vstack([np.eye(3)[[2, 1, 0] * 4], sharpened / sharpened.sum(1, keepdims=True)])
    numbered = setup.train.before_labelling.seek(1)
    for (x, numbers), (_, labels, weights) in zip(numbered, setup.train.seek(1), strict=True):
        is_row = x["text_mask"].numpy().any(2)
        numbers = numbers.numpy().astype(int)[is_row]
        np.testing.assert_allclose(labels[is_row], wanted[numbers], atol=1e-5)
        relative = weights[is_row] / setup._task._train.weights[1]
        np.testing.assert_allclose(relative, np.array([4, 1, 1] * 4 + [2] * len(POOL))[numbers])


def test_on_a_pretrained_encoder_similar_texts_share_their_labels(tmp_path, eager, monkeypatch):
    given = []

    def propagated(features, probabilities, is_true):
        given.append((features.shape, probabilities[is_true]))
        return np.tile([0.1, 0.2, 0.7], (len(features), 1))

    monkeypatch.setattr(pseudo_labels, "propagated", propagated)
    flags = {name: value for name, value in FLAGS.items() if name not in support.SMALL_ENCODER}
    encoder = tiny_models.bert(tmp_path / "bert")
    ud.train_classifier(tmp_path / "run", **flags, pretrained=encoder, steps=4, verbose=False)
    ((shape, known),) = given
    assert shape[0] == len(ROWS) + len(POOL)
    np.testing.assert_array_equal(known, np.eye(3)[[2, 1, 0] * 4])
    with np.load(tmp_path / "run/checkpoints/pseudo_labels.npz") as stored:
        np.testing.assert_allclose(stored["arr_1"][-1], np.array([1, 4, 49]) / 54, atol=1e-5)


class SignalAt(keras.callbacks.Callback):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def on_train_batch_end(self, batch, logs=None):
        if self.model.progress.step == self.step:
            os.kill(os.getpid(), signal.SIGTERM)


def test_it_resumes_to_the_same_weights_and_refuses_another_run(tmp_path, eager, caplog):
    flags = {"validate_every": 4, "verbose": False}
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        whole = train(tmp_path / "whole", **flags)
    assert "48 unlabelled texts, and the labelled examples 1 time(s)" in caplog.text
    with pytest.raises(TrainingInterrupted):
        train(tmp_path / "cut", **flags, callbacks=[SignalAt(2)])
    before = support.snapshot(tmp_path / "cut")
    for change, what in [
        ({"unlabelled": POOL[1:]}, "unlabelled or monolingual text"),
        ({"unlabelled": None}, "unlabelled or monolingual text"),
        ({"steps": 80}, "budget of its stages"),
    ]:
        with pytest.raises(InputError, match=what):
            train(tmp_path / "cut", **flags, **change)
    assert support.snapshot(tmp_path / "cut") == before
    resumed = train(tmp_path / "cut", **flags)
    assert support.metrics(tmp_path / "cut")[-1]["step"] == 6
    support.assert_all_close(whole.model.get_weights(), resumed.model.get_weights(), 0)


def test_a_model_that_self_training_spoils_gives_way_to_the_first(tmp_path, eager, caplog):
    class Spoil(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            head = self.model.get_layer("head")
            head.set_weights([0 * each for each in head.get_weights()])

    flags = {"steps": 60, "peak_rate": 0.03, "valid": ROWS, "validate_every": 1}
    stop = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: setattr(stop.model, "stop_training", True)
    )
    train(tmp_path, **flags, callbacks=[Spoil(), stop], verbose=False)
    stored, first = ud.load(tmp_path), ud.load(tmp_path / "stages/labelled")
    support.assert_all_close(stored.model.get_weights(), first.model.get_weights(), 0)
    assert "clearly better" in caplog.text and "alone" in support.metrics(tmp_path)[-1]["note"]


@pytest.mark.parametrize(
    "kind", ["several", pytest.param("scores of pairs", marks=pytest.mark.slow)]
)
def test_other_kinds_of_labels(kind, tmp_path, eager):
    def changed(rows):
        if kind == "several":
            return [(text, [label, "any"]) for text, label in rows]
        return [((text, "a"), len(label) + 0.5) for text, label in rows]

    pool = POOL if kind == "several" else [(text, "b") for text in POOL]
    flags = {"train": changed(ROWS), "valid": changed(VALID), "unlabelled": pool}
    train(tmp_path, **flags, steps=4, verbose=False)
    first = ud.load(tmp_path / "stages/labelled").predict(task(**flags, steps=4)._pool)
    with np.load(tmp_path / "checkpoints/pseudo_labels.npz") as stored:
        numbers, labels = stored["arr_0"] - len(ROWS), stored["arr_1"]
    np.testing.assert_allclose(labels[numbers >= 0], first[numbers[numbers >= 0]], atol=1e-4)


@pytest.mark.slow
def test_the_command_under_xla_on_two_replicas(tmp_path):
    (tmp_path / "pool").write_text("\n".join(POOL))
    pd.DataFrame(ROWS + VALID, columns=["text", "label"]).to_csv(tmp_path / "a.csv", index=False)
    status, _, err = support.command(
        *("train-classifier", "--train", tmp_path / "a.csv", "--unlabelled", tmp_path / "pool"),
        *("--out", tmp_path / "run", "--steps", 120, "--devices", "cpu:0,cpu:1"),
        *("--num-encoder-layers", 1, "--hidden-dim", 16, "--peak-rate", 0.02, "--no-ngrams"),
    )
    assert status == 0 and "2 replica(s)" in err and "XLA is compiling" in err, err
    truth = [(text, text.split()[0]) for text in POOL]
    assert ud.load(tmp_path / "run").evaluate(truth)["accuracy"] > 0.7


@pytest.mark.slow
def test_an_ablation_of_the_noise(tmp_path):
    path = tmp_path / "a.csv"
    rows = [*ROWS, *VALID, *((text, None) for text in POOL)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, index=False)
    settings = {
        "data": {"train": path, "unlabelled": path},
        "model": support.SMALL_ENCODER,
        "training.steps": 8,
    }
    summary = ud.analysis.ablate(tmp_path / "out", settings, studies="noise", seeds=[1], jobs=1)
    rows = summary["studies"]["noise"]["rows"]
    assert [row["label"] for row in rows] == ["No dropout", "Plain", "UniDrop"]
    assert len({row["curves"]["loss"][-1] for row in rows}) == 3
