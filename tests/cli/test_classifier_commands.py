"""From a table to a served classifier."""

import csv
import json
import shutil

import pytest
import support
import tensorflow as tf
import tiny_models
from support import command

import keras_unidrop as ud

TEXTS, LABELS = (list(side) for side in zip(*support.REVIEWS, strict=True))


def write(path, rows, header=("text", "label")):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in (header, *rows)))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    size = {name: value for name, value in support.SMALL.items() if "decoder" not in name}
    recipe = {"peak_rate": 0.02, "warmup_steps": 20, "steps": 400, "keep": 2, "monitor": "val_loss"}
    (folder / "small.yaml").write_text(json.dumps({"model": size, "training": recipe}))
    flags = "--train", write(folder / "train.tsv", support.REVIEWS * 3), "--out", folder / "run"
    flags = "train-classifier", *flags, "--batch-size", 4, "--config", folder / "small.yaml"
    status, _, err = command(*flags)
    assert status == 0, err
    assert command("export", folder / "run", "--out", folder / "serving", "--no-check")[0] == 0
    return folder, flags, err


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A classifier with BERT's tokenizer."""
    folder = tmp_path_factory.mktemp("tuned")
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(tiny_models.bert(folder))
    names = ud.data.label_names(support.examples())
    model = ud.models.TransformerClassifier.from_pretrained(
        folder, tokenizer, labels=names, unidrop=support.NO_DROPOUT, seed=1
    )
    model.compile(ud.training.adam(0.02, 20), jit_compile=False)
    data = ud.data.classification_dataset(support.examples(), tokenizer, names)
    model.fit(data.repeat(), steps_per_epoch=150, verbose=0)
    return ud.Classifier(model, tokenizer)


def test_what_the_user_sees_and_that_the_run_resumes(trained):
    _, flags, err = trained
    assert "Held out 6 of 54 examples" in err and "3 classes" in err and "examples/s" in err
    assert "Resuming from step 400" in command(*flags)[2]
    assert "holds another run" in command(*flags, "--batch-size", 8)[2]


@pytest.mark.parametrize("model", ["run", "serving"])
def test_classify_prints_one_label_a_line(trained, model):
    lines = "\n".join([*TEXTS, "", "good " * 5000]).encode()
    status, out, err = command("classify", trained[0] / model, stdin=lines)
    assert status == 0 and "1 text(s) were cut" in err
    assert out.splitlines()[:-2] == LABELS and len(out.splitlines()) == len(LABELS) + 2
    answer = json.loads(command("classify", trained[0] / model, "--json", stdin=b"bad bed\n")[1])
    assert answer["label"] == "blame" and sum(answer["probabilities"].values()) == pytest.approx(1)


def test_classify_adds_columns_to_a_table(trained, tmp_path):
    rows = [
        ["id", "text", "note"],
        ["007", "good, soup", "=1+1"],
        ["8", "", "a\nb"],
        ["9", "bad bed", ""],
    ]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    flags = (
        "classify",
        trained[0] / "run",
        "--data",
        tmp_path / "in.csv",
        "--out",
        tmp_path / "o.csv",
    )
    assert command(*flags)[0] == 0
    with (tmp_path / "o.csv").open(newline="") as file:
        written = list(csv.reader(file))
    assert [row[:3] for row in written] == rows
    assert [row[3] for row in written] == ["prediction", "praise", "", "blame"]
    assert 0.5 < float(written[1][4]) <= 1
    assert "never overwritten" in command(*flags)[2] and "together" in command(*flags[:4])[2]
    assert "--text is for --data" in command(*flags[:2], "--text", "note")[2]


def test_evaluate(trained, tmp_path):
    data = write(tmp_path / "test.tsv", [*support.REVIEWS, ("good bed", "blame")])
    flags = "evaluate", trained[0] / "serving", "--data", data, "--confusion", tmp_path / "c.png"
    scores = json.loads(command(*flags, "--json")[1])
    assert scores["accuracy"] == pytest.approx(18 / 19) and scores["confusion"][1] == [0, 6, 1]
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in command(*flags)[2]
    assert command(*flags[:4])[1].split()[::2] == ["accuracy", "macro_f1", "matthews"]
    table = command(*flags[:4], "--per-class")[1].splitlines()
    assert table[-2].split() == ["#2", "1.0000", "0.8571", "0.9231", "7", "blame"]


def test_mistakes_are_explained(trained, export_folder, tmp_path):
    model = trained[0] / "serving"
    hidden, new = (write(tmp_path / name, [("a b", name), ("c", "blame")]) for name in ("-1", "n"))
    train = "train-classifier", "--out", tmp_path / "run"
    for arguments, message in [
        (("evaluate", model, "--data", hidden), "'-1' may mean that there is none"),
        (("evaluate", model, "--data", new), "not seen in training: 'n'"),
        (("evaluate", model), "needs --data"),
        (("evaluate", model, "--data", new, "--beam-size", 2), "takes no --beam-size"),
        (("evaluate", export_folder, "--data", new), "takes no --data"),
        (("evaluate", export_folder), "needs --source"),
        (("translate", model), "holds a classifier"),
        (("classify", export_folder), "holds a translator"),
        (train, "--train or --tfds"),
        ((*train, "--train", trained[0] / "train.tsv", "--valid", new), "not seen in training"),
        ((*train, "--train", new, "--valid", new, "--regression"), "'blame' is no number"),
        ((*train, "--train", new), "too few"),
        ((*train, "--train", new, "--class-weight", "m=2"), "'m', which is not one of"),
        ((*train, "--train", new, "--class-weight", "n"), "as in rare=5"),
        ((*train, "--train", new, "--max-length", 600), "pass --window 512"),
        ((*train, "--train", new, "--monitor", "val_micro_f1"), "Use val_accuracy"),
        (
            (*train, "--train", new, "--from", trained[0] / "run", "--hidden-dim", 8),
            "cannot change",
        ),
        ((*train, "--train", new, "--from", model), "is an export"),
    ]:
        status, _, err = command(*arguments)
        assert status == 1 and message in err, err
    assert not (tmp_path / "run").exists()


def test_fine_tuning_for_several_new_labels_on_long_texts_up_to_the_export(trained, tmp_path):
    texts = [
        f"{a} {thing} {b}"
        for a in ("good", "bad", "odd")
        for b in ("bed", "soup")
        for thing in ("room", "film " * 9)
    ]
    labels = [["praise"] * ("good" in text) + ["to eat"] * ("soup" in text) for text in texts]
    rows = [{"text": text, "labels": label} for text, label in zip(texts, labels, strict=True)]
    data, run = tmp_path / "several.jsonl", tmp_path / "run"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = (
        *("train-classifier", "--train", data, "--valid", data, "--from", trained[0] / "run"),
        *("--out", run, "--window", 8, "--class-weight", "balanced", "--steps", 20),
    )
    status, _, err = command(*flags)
    assert status == 0 and "val_micro_f1" in err and "lacks 2 of the earlier labels" in err, err
    assert "Cut" not in err
    assert command("export", run, "--out", tmp_path / "serving", "--no-check")[0] == 0
    live, exported = ud.load(run), ud.load(tmp_path / "serving")
    assert live.classify(texts) == exported.classify(texts) == labels
    assert live.thresholds == exported.thresholds != [0.5, 0.5]
    assert (live.model.get_weights()[0] != ud.load(trained[0] / "run").model.get_weights()[0]).any()
    served = exported._loaded.signatures["serving_default"](text=tf.constant(texts[1:3]))
    assert served["labels"].numpy().tolist() == [[b"praise", b""], [b"praise", b"to eat"]]
    lines = f"{texts[2]}\n{texts[4]}\n".encode()
    assert command("classify", run, stdin=lines)[1] == "praise\tto eat\n\n"
    assert command("evaluate", run, "--data", data)[1].startswith("micro_f1 1.0000\nmacro_f1 1.")


def test_a_saved_classifier_keeps_its_tokenizer_and_labels(tuned, tmp_path):
    tuned.save(tmp_path)
    assert ud.load(tmp_path).classify(TEXTS) == tuned.classify(TEXTS) == LABELS


def test_scored_pairs_on_roberta_and_an_export_on_ids(tmp_path):
    rows = [(text, "odd", 100.5 + 10 * text.startswith("good")) for text in TEXTS]
    data = write(tmp_path / "pairs.tsv", rows * 8, ("sentence1", "sentence2", "score"))
    status, _, err = command(
        *("train-classifier", "--train", data, "--valid", data, "--out", tmp_path / "run"),
        *("--pretrained", tiny_models.roberta(tmp_path / "roberta"), "--steps", 200),
        *("--peak-rate", 0.01, "--batch-size", 8),
    )
    assert status == 0, err
    status, _, err = command(
        "export", tmp_path / "run", "--out", tmp_path / "serving", "--no-check"
    )
    assert status == 0 and "takes `token_ids`" in err
    shutil.rmtree(tmp_path / "roberta")
    scores = [
        json.loads(command("evaluate", tmp_path / model, "--data", data, "--json")[1])
        for model in ("run", "serving")
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert scores[0]["pearson"] > 0.9 and scores[0]["mse"] < 4
    out = command("classify", tmp_path / "serving", stdin=b"good bed\todd\n")[1]
    assert float(out) == pytest.approx(110.5, abs=4)
    assert "line 1: expected two" in command("classify", tmp_path / "serving", stdin=b"good\n")[2]
