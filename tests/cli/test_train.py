import json
import shutil

import keras
import numpy as np
import pytest
import support
import yaml
from support import command, metrics

import keras_unidrop as ud
from keras_unidrop.storage.run_folder import locked


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    source, target = support.write_pairs(folder, support.PAIRS * 3)
    training = {"batch_tokens": 128, "validate_every": 10, "warmup_steps": 10, "keep": 3}
    training["schedule"] = "inverse_sqrt"  # Its rates do not depend on the budget.
    (folder / "small.yaml").write_text(
        yaml.safe_dump({"model": support.SMALL, "training": training, "unidrop": "on"})
    )
    return "--source", source, "--target", target, "--config", folder / "small.yaml"


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    """A real process, so that its standard error is what a user sees."""
    run = tmp_path_factory.mktemp("trained") / "run"
    arguments = "-m", "keras_unidrop", "train", *files, "--out", run, "--steps", 45
    process = support.start_python(*arguments, env={"TF_CPP_MIN_LOG_LEVEL": None})
    return run, *support.finish(process)


def test_the_run_folder(trained):
    run = trained[0]
    names = {
        "run.json",
        "config.yaml",
        "tokenizer.model",
        "model.keras",
        "metrics.jsonl",
        "loss.png",
        "seen_texts.npz",
    }
    assert {path.name for path in run.iterdir()} == {*names, "checkpoints"}
    assert json.loads((run / "run.json").read_text())["format_version"] == 6
    assert yaml.safe_load((run / "config.yaml").read_text())["unidrop"]["decoder_layer"] == 0.1
    assert [record["step"] for record in metrics(run)] == [10, 20, 30, 40, 45, 45]
    assert metrics(run)[-1]["loss"] < metrics(run)[0]["loss"]
    assert (run / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_what_the_user_sees(trained):
    _, out, err = trained
    assert out == ""
    assert "Held out 1 of 48 pairs" in err
    assert err.count("XLA is compiling") == 1
    assert "tokens/s" in err and "left" in err
    assert not any(
        noise in err for noise in ("absl", "oneDNN", "cuda", ".cc:", "Warning", "WARNING")
    )


@pytest.mark.slow
def test_a_longer_budget_resumes_to_the_uninterrupted_model(trained, files, tmp_path):
    for steps in (25, 45):
        status, _, err = command("train", *files, "--out", tmp_path, "--steps", steps)
        assert status == 0, err
    assert "Resuming from step 25" in err
    assert [record["step"] for record in metrics(tmp_path)] == [10, 20, 30, 40, 45, 45]
    support.assert_all_close(
        *(ud.load(run).model.get_weights() for run in (tmp_path, trained[0])), 0
    )


def test_a_folder_with_another_run_or_other_files_is_refused(trained, files, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "run")
    source, target = support.write_pairs(tmp_path, support.PAIRS * 4)
    before = support.snapshot(tmp_path)
    for out, flags, message in [
        (run, ("--seed", 2), "seed (was 1, now 2)"),
        (run, ("--unidrop", "off"), "unidrop.qkv (was 0.1, now 0.0)"),
        (run, ("--source", source, "--target", target), "the training data"),
        (tmp_path, (), "is not a training run"),
        (source, (), "is a file"),
    ]:
        status, _, err = command("train", *files, *flags, "--out", out, "--steps", 50)
        assert status == 1 and message in err
    with locked(run):
        assert "Another process" in command("train", *files, "--out", run)[2]
    with pytest.raises(ValueError, match="holds a run"):
        ud.load(run).save(run, overwrite=True)
    assert support.snapshot(tmp_path) == before


@pytest.mark.slow
def test_fine_tuning_a_tsv_on_two_devices_by_bleu(run_folder, overfitted, tmp_path):
    table = tmp_path / "pairs.tsv"
    table.write_text("id\ten\tde\n" + "".join(f"1\t{t}\t{s}\n" for s, t in support.PAIRS), "utf-8")
    status, _, err = command(
        *("train", "--from", run_folder, "--out", tmp_path / "run", "--epochs", 2, "--devices", 2),
        *(
            "--pairs",
            table,
            "--valid-pairs",
            table,
            "--columns",
            "de",
            "en",
            "--monitor",
            "val_bleu",
        ),
        *("--tensorboard", "--accumulation-steps", 2, "--batch-tokens", 64, "--validate-every", 1),
    )
    assert status == 0, err
    assert "2 replica(s)" in err
    assert metrics(tmp_path / "run")[0]["val_bleu"] == pytest.approx(100)
    tuned = ud.load(tmp_path / "run")
    assert tuned.tokenizer.proto == overfitted.tokenizer.proto
    assert (
        0 < support.largest_change(tuned.model.get_weights(), overfitted.model.get_weights()) < 0.01
    )
    assert list((tmp_path / "run" / "tensorboard" / "train").glob("events*"))


def test_a_run_that_diverges_says_so_and_may_be_started_again(files, tmp_path, eager):
    status, _, err = command("train", *files, "--out", tmp_path, "--peak-rate", 1e30, "--steps", 9)
    assert status == 1 and "not finite" in err
    assert "no model yet" in command("translate", tmp_path)[2]
    assert command("train", *files, "--out", tmp_path, "--minutes", 1e-6)[0] == 0
    assert [record["step"] for record in metrics(tmp_path)] == [1, 1]


def test_a_run_that_diverges_later_leaves_its_best_model(files, tmp_path, eager):
    def poison(epoch, logs):
        if epoch:
            spoiler.model.set_weights([np.nan * weight for weight in spoiler.model.get_weights()])

    spoiler = keras.callbacks.LambdaCallback(on_epoch_begin=poison)
    flags = {"data": {"source": files[1], "target": files[3]}, "training": {"validate_every": 1}}
    with pytest.raises(ud.errors.DivergedError):
        ud.runs.train(tmp_path, files[5], flags, callbacks=[spoiler], verbose=False)
    assert all(np.isfinite(weight).all() for weight in ud.load(tmp_path).model.get_weights())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--source", "missing.de"), "missing.de does not exist"),
        (("--valid-source", "only.de"), "--valid-source and --valid-target together"),
        (("--pairs", "also.tsv"), "in one way"),
        (("--vocabulary-size", 50), "must be at least"),
        (("--max-length", 2), "max_length"),
        (("--steps", 0), "`training.steps` must be an integer of at least 1"),
        (("--config", "missing.yaml"), "missing.yaml: the file cannot be read"),
        (("--from", "missing"), "missing does not exist"),
        (("--devices", "all"), "devices='all'"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(files, tmp_path, flags, message):
    status, _, err = command("train", *files, *flags, "--out", tmp_path / "run")
    assert status == 1 and "Traceback" not in err
    assert err.splitlines()[-1].startswith("keras-unidrop: error: ") and message in err
    assert not (tmp_path / "run").exists()


def test_fine_tuning_cannot_change_the_size_or_the_copying(files, export_folder, tmp_path):
    flags = "--out", tmp_path / "run", "--from", export_folder
    assert "model.hidden_dim=32" in command("train", *files, *flags)[2]
    assert "data.copy=False" in command("train", *files[:4], *flags, "--copy")[2]
