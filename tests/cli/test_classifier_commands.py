"""From a table to a served classifier."""

import json
import shutil

import pytest
import support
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
    assert "Held out 5 of 54 examples" in err and "3 classes" in err and "examples/s" in err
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


def test_evaluate(trained, tmp_path):
    data = write(tmp_path / "test.tsv", [*support.REVIEWS, ("good bed", "blame")])
    flags = "evaluate", trained[0] / "serving", "--data", data, "--confusion", tmp_path / "c.png"
    scores = json.loads(command(*flags, "--json")[1])
    assert scores["accuracy"] == pytest.approx(18 / 19) and scores["confusion"][1] == [0, 6, 1]
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in command(*flags)[2]
    assert command(*flags[:4])[1].split()[::2] == ["accuracy", "macro_f1", "matthews"]


def test_mistakes_are_explained(trained, export_folder, tmp_path):
    model = trained[0] / "serving"
    hidden, new = (write(tmp_path / name, [("a b", name), ("c", "blame")]) for name in ("-1", "n"))
    train = "train-classifier", "--out", tmp_path / "run"
    for arguments, message in [
        (("evaluate", model, "--data", hidden), "GLUE's hidden test"),
        (("evaluate", model, "--data", new), "not seen in training: 'n'"),
        (("evaluate", model), "needs --data"),
        (("evaluate", model, "--data", new, "--beam-size", 2), "takes no --beam-size"),
        (("evaluate", export_folder, "--data", new), "takes no --data"),
        (("evaluate", export_folder), "needs --source"),
        (("translate", model), "holds a classifier"),
        (("classify", export_folder), "holds a translator"),
        (train, "--train or --tfds"),
        ((*train, "--train", trained[0] / "train.tsv", "--valid", new), "not seen in training"),
        ((*train, "--train", new, "--valid", new, "--regression"), "'n' is no number"),
        ((*train, "--train", new), "too few"),
    ]:
        status, _, err = command(*arguments)
        assert status == 1 and message in err, err
    assert not (tmp_path / "run").exists()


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
