import json
import re

import pytest
import yaml
from support import command, snapshot

from keras_unidrop.cli import demo
from keras_unidrop.data.corpora import toy_corpus


def test_the_demo_compares_two_runs_and_exports_one(tmp_path, eager, monkeypatch):
    monkeypatch.setattr(toy_corpus, "_HELD_OUT", 5)
    monkeypatch.setitem(demo._BUDGETS, "toy", {"steps": 2})
    for stack in ("encoder", "decoder"):
        monkeypatch.setitem(demo._SETTINGS["toy"], f"model.num_{stack}_layers", 1)
    status, out, err = command("demo", "--out", tmp_path)
    assert status == 0, err
    assert "model-written" in out and f"Exported to {tmp_path / 'serving' / '1'}" in out
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    for name, rates in (("Plain", [0, 0, 0]), ("UniDrop", [0.1, 0.1, 0.2])):
        run = tmp_path / name.lower()
        config = yaml.safe_load((run / "config.yaml").read_text())["unidrop"]
        assert [config[key] for key in ("qkv", "decoder_layer", "token")] == rates
        (loss,) = demo._curves(run)["val_loss"]
        assert re.search(rf"^{name} +{loss:.2f} ", out, re.M)


def test_the_stored_models_score_is_no_point_of_a_curve(tmp_path):
    records = [{"step": 5, "loss": 3, "val_loss": 2}, {"step": 5, "val_loss": 1, "final": True}]
    (tmp_path / "metrics.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert demo._curves(tmp_path) == {"step": [5], "loss": [3], "val_loss": [2]}


@pytest.mark.parametrize("name", ["data/train.de", "curves.png"])
def test_the_demo_overwrites_nothing_of_the_users(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    status, _, err = command("demo", "--out", tmp_path)
    assert status == 1 and "holds other files" in err and snapshot(tmp_path) == before
