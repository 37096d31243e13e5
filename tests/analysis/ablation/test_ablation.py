import html.parser
import json
import os
import signal
import time

import pytest
import support
import yaml
from support import command

import keras_unidrop as ud
from keras_unidrop.analysis.ablation import scheduling, worker
from keras_unidrop.errors import AblationError, InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.utils.machine import usable_cores

ENCODER = {name: value for name, value in support.SMALL.items() if "decoder" not in name}


class CallHere:
    """Stands in for `scheduling.Call`, which takes ten seconds to start."""

    def __init__(self, function, arguments, cores, log):
        self.answer = lambda: function(*arguments)
        self.is_done = lambda: True
        self.interrupt = self.close = lambda: None


@pytest.fixture
def here(monkeypatch):
    monkeypatch.setattr(scheduling, "Call", CallHere)
    monkeypatch.setattr(significance, "RESAMPLES", 20)
    monkeypatch.setattr("keras_unidrop.analysis.ablation.scheduling._POLL_SECONDS", 0)


@pytest.fixture
def settings(tmp_path):
    source, target = map(str, support.write_pairs(tmp_path))
    files = {"source": source, "target": target, "valid_source": source, "valid_target": target}
    return {"data": files, "model": support.SMALL, "training": {"steps": 2}}


@pytest.fixture
def trained(monkeypatch, here):
    """Replaces training. Residual 0.3 validates best, and 0.2 is best on the test data."""
    runs = []

    def run(kind, folder, settings, test, description):
        rates = settings["unidrop"]
        if rates["qkv"] == 0.9:
            raise AblationError("It diverged.")
        runs.append((folder.name, rates, settings["training"]["consistency"]))
        terms = significance.bleu_statistics(["a b c d", "a b"], ["a b c d", "a b c"]).tolist()
        return {
            "validation": 10 - abs(rates["residual"] - 0.3) + settings["seed"],
            "score": 10 - abs(rates["residual"] - 0.2),
            "seconds": 600,
            "curves": {"step": [1, 2], "loss": [3, 2], "val_loss": [2, 3]},
            "terms": terms,
        }

    monkeypatch.setattr(worker, "run", run)
    monkeypatch.setattr("keras_unidrop.analysis.ablation.report.page", lambda *_: "")
    return runs


def test_each_arm_changes_what_its_label_says_and_equal_arms_run_once(settings, trained, tmp_path):
    studies = "compare", "add", "remove", "features", "structure", "consistency"
    sweeps = {"feature": [0, 0.1, 0.2], "structure": [0.3], "data": [0.4]}
    ud.analysis.ablate(tmp_path / "out", settings, studies=studies, sweeps=sweeps, seeds=[4])
    base = support.recipe({"unidrop": "on"}, settings).section("unidrop")
    changes = {
        name.removesuffix("_seed4"): {k: v for k, v in rates.items() if v != base[k]}
        for name, rates, _ in trained
    }
    fd = dict.fromkeys(("attention", "activation", "qkv", "output"), 0)
    sd, dd = {"decoder_layer": 0}, {"token": 0}
    assert len(trained) == len(changes)
    assert changes == {
        "unidrop": {},
        "plain": fd | sd | dd,
        **{"only-feature": sd | dd, "only-structure": fd | dd, "only-data": fd | sd},
        **{"without-feature": fd, "without-structure": sd, "without-data": dd},
        **{f"without-{name}": {name: 0} for name in fd},
        "one-stage": {"sequence_keep": 0},
        "drophead": sd | {"head": 0.1},
        "headmask": sd | {"masked_heads": 1},
        "consistency-5.0": {},
        "feature-0.2": dict.fromkeys(fd, 0.2),
        "decoder_layer-0.3": {"decoder_layer": 0.3},
        "token-0.4": {"token": 0.4},
    }
    assert [name for name, _, weight in trained if weight] == ["consistency-5.0_seed4"]
    assert trained[0][0] == "consistency-5.0_seed4"  # It takes longest.


def test_validation_alone_chooses_and_a_second_call_adds_only_what_is_new(
    settings, trained, tmp_path, caplog
):
    out, test = tmp_path / "out", support.write_pairs(tmp_path, name="test")
    options = {"test": test, "seeds": [1, 2], "jobs": 2}
    summary = ud.analysis.ablate(out, settings, studies=["tuned"], **options)
    rows = {row["arm"]: row for row in summary["studies"]["tuned"]["rows"]}
    assert [arm for arm, row in rows.items() if row["seeds"] == [1, 2]] == ["plain-0.3", "unidrop"]
    spread = {"mean": 11.5, "deviation": pytest.approx(0.5**0.5), "values": [11, 12]}
    assert rows["plain-0.3"]["validation"] == spread
    best = support.task("translator", out / "best.yaml").recipe
    chosen = {"unidrop": "off", "unidrop.residual": 0.3}
    assert best.values == support.task("translator", settings, chosen).recipe.values

    trained.clear()
    with caplog.at_level("INFO", "keras_unidrop"):
        summary = ud.analysis.ablate(out, settings, **options)
    assert [name for name, *_ in trained] == ["plain_seed2"]
    assert "1 run(s) to go, 1 at a time: about 11 minutes" in caplog.text
    assert summary == json.loads((out / "results.json").read_text())
    assert list(summary["studies"]) == ["tuned", "compare"]
    assert str(tmp_path) not in (out / "ablation.json").read_text()

    before = support.snapshot(out)
    with pytest.raises(InputError, match="same number of updates"):
        ud.analysis.ablate(out, settings, {"training": {"minutes": 3}}, **options)
    with pytest.raises(InputError, match=r"training.steps \(was 2, now 3\)"):
        ud.analysis.ablate(out, settings, {"training": {"steps": 3}}, **options)
    assert support.snapshot(out) == before


def test_a_failed_run_is_named_and_the_others_are_kept(settings, trained, tmp_path):
    with pytest.raises(AblationError, match=r"qkv-0.9_seed1: It diverged"):
        ud.analysis.ablate(tmp_path / "out", settings, sweeps={"qkv": [0.9, 0.95]}, seeds=[1])
    summary = json.loads((tmp_path / "out/results.json").read_text())
    assert summary["missing"] == 1 and summary["best"]["arm"] == "qkv-0.95"
    ud.analysis.ablate(tmp_path / "out", settings, sweeps={"qkv": [0.95]}, seeds=[1, 2])
    assert [name for name, *_ in trained] == ["qkv-0.95_seed1", "qkv-0.95_seed2"]


def test_a_damaged_result_costs_no_other(settings, trained, tmp_path, monkeypatch):
    def run(*arguments, real=worker.run):
        (tmp_path / "out/results").mkdir(exist_ok=True)
        (tmp_path / "out/results/unidrop_seed1.json").write_text("{")
        return real(*arguments)

    monkeypatch.setattr(worker, "run", run)
    with pytest.raises(InputError, match=r"unidrop_seed1\.json is damaged"):
        ud.analysis.ablate(tmp_path / "out", settings, seeds=[1], jobs=1)
    assert (tmp_path / "out/results/plain_seed1.json").exists()


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--sweep qkv=0.1 qkv=0.2", "twice"),
        ("--study all", "'compare', 'tuned'"),
        ("--sweep qkv=1.5", "qkv=1.5"),
        ("--sweep heads", "'feature', 'structure'"),
        ("--residuals 0.2", "`tuned`"),
        ("--test-source x", "together"),
        ("--test no.tsv", "no.tsv"),
        ("--train x.csv", "Unknown setting `data.train`"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(settings, here, tmp_path, flags, cause):
    (tmp_path / "base.yaml").write_text(json.dumps(settings))
    given = "--config", tmp_path / "base.yaml", "--out", tmp_path / "out", *flags.split()
    status, _, err = command("ablate", *given)
    assert status == 1 and cause in err and "Traceback" not in err
    assert not (tmp_path / "out").exists()


def test_a_cluster_is_refused(settings, tmp_path, monkeypatch):
    cluster = {"cluster": {"worker": ["localhost:1"] * 2}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    with pytest.raises(InputError, match="one host"):
        ud.analysis.ablate(tmp_path / "out", settings)


@pytest.mark.slow
def test_a_run_gets_its_devices_in_a_new_process(settings, tmp_path):
    settings["training"] = {"steps": 1, "devices": 2}
    survey = worker.survey("translator", (settings,), ())
    job = "translator", tmp_path / "run", survey["settings"].nested(), (), survey["description"]
    with (tmp_path / "log").open("wb") as log:
        result = scheduling.Call(worker.run, job, usable_cores(), log).answer()
    assert result["curves"]["step"] == [1]
    assert "2 replica(s)" in (tmp_path / "log").read_text()


def test_a_translator_is_scored_as_evaluate_scores_it(settings, overfitted, tmp_path):
    folder = tmp_path / "run"
    overfitted.save(folder)
    (folder / "metrics.jsonl").write_text('{"step": 1, "loss": 2, "val_loss": 3, "seconds": 4}')
    pairs = [(source, f"{target} NOW") for source, target in support.PAIRS]
    test = tuple(map(str, support.write_pairs(tmp_path, pairs, "test")))
    survey = worker.survey("translator", (settings,), test)
    job = "translator", folder, survey["settings"].nested(), test, survey["description"]
    with pytest.raises(InputError, match="holds another run"):
        worker.run(*job)
    header = json.loads((folder / "run.json").read_text())
    header["training"] = {**survey["description"]["settings"], "seed": 1}
    (folder / "run.json").write_text(json.dumps(header))
    with pytest.raises(InputError, match="stands at step 1, and cannot be brought to step 2"):
        worker.run(*job)
    (folder / "metrics.jsonl").write_text('{"step": 2, "loss": 2, "val_loss": 3, "seconds": 4}')
    result = worker.run(*job)
    assert result["validation"] == pytest.approx(100)
    assert result["score"] == overfitted.evaluate(*zip(*pairs, strict=True))["bleu"] < 90
    support.write_pairs(tmp_path, pairs[1:], "test")
    with pytest.raises(InputError, match="test data has changed"):
        worker.run(*job)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]


def test_the_command_trains_classifiers_and_reports(here, eager, tmp_path):
    table, out = tmp_path / "<script>.tsv", tmp_path / "<blink>"
    table.write_text("text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in support.REVIEWS * 2))
    (tmp_path / "small.yaml").write_text(json.dumps({"model": ENCODER}))
    flags = "--train", table, "--test", table, "--config", tmp_path / "small.yaml", "--steps", 2
    status, printed, err = command(
        "ablate", *flags, "--sweep", "data=0,0.2", "--seeds", 1, "--out", out
    )
    assert status == 0, err
    assert err.index("2 run(s) to go") < err.index("Training UniDrop, data 0")
    (_, row) = json.loads((out / "results.json").read_text())["studies"]["sweep data"]["rows"]
    accuracy = ud.load(out / "runs/unidrop_seed1").evaluate(support.examples())["accuracy"]
    assert row["score"]["mean"] == pytest.approx(100 * accuracy)
    assert f"{100 * accuracy:.2f}" in printed
    assert yaml.safe_load((out / "best.yaml").read_text())["data"]["train"] == str(table)
    page = Page((out / "report.html").read_text("utf-8"))
    assert "table" in page.tags and not {"script", "blink"} & page.tags
    assert [link[:11] for link in page.links] == ["data:image/"] * 2


def test_a_process_answers_on_its_cores_and_ends_with_its_caller(tmp_path):
    core = usable_cores()[-1:]
    with (tmp_path / "log").open("wb") as log:
        asked = scheduling.Call(os.sched_getaffinity, (0,), core, log)
        left = scheduling.Call(time.sleep, (300,), usable_cores(), log)
    assert asked.answer() == set(core)
    left.interrupt()
    with pytest.raises(AblationError, match=f"status -{signal.SIGTERM:d}"):
        left.answer()


def test_the_batches_order_does_not_depend_on_the_rates(tokenizer):
    def labels(rates):
        data = ud.data.translation_dataset(
            support.pairs(), tokenizer, unidrop=rates, batch_tokens=64, seed=3
        )
        return [labels.tolist() for _, labels in data.repeat(2).as_numpy_iterator()]

    assert labels(ud.UniDropConfig(token=0.6)) == labels(ud.UniDropConfig.off())


def test_a_switch_is_swept_from_off_to_on(here, eager, tmp_path):
    table, out = tmp_path / "train.tsv", tmp_path / "out"
    table.write_text("text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in support.REVIEWS * 2))
    settings = {"data.train": table, "model": ENCODER, "training.steps": 1}
    with pytest.raises(InputError, match=r"`refit_head` is off \(0\) or on \(1\)"):
        ud.analysis.ablate(out, settings, sweeps={"refit_head": [0.5]})
    summary = ud.analysis.ablate(out, settings, sweeps={"refit_head": [0.0, 1.0]}, seeds=[1])
    rows = summary["studies"]["sweep refit_head"]["rows"]
    assert [row["label"] for row in rows] == ["UniDrop, refit_head 0", "UniDrop, refit_head 1"]
    off, on = (ud.load(out / "runs" / f"{row['arm']}_seed1").model for row in rows)
    support.assert_all_close(off.get_backbone().get_weights(), on.get_backbone().get_weights())
    assert abs(off.get_layer("head").kernel - on.get_layer("head").kernel).numpy().max() > 0.1


def test_the_ngrams_of_an_ablation_never_learn_the_examples_that_it_scores(here, eager, tmp_path):
    table, out = tmp_path / "train.tsv", tmp_path / "out"
    table.write_text("text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in support.REVIEWS * 2))
    settings = {"data.train": table, "model": ENCODER, "training": {"steps": 1, "ngrams": True}}
    with pytest.raises(InputError, match="which ablate scores"):
        ud.analysis.ablate(out, settings, {"training.refit_ngrams": True}, sweeps={"ngrams": [1]})
    ud.analysis.ablate(out, settings, sweeps={"ngrams": [0, 1]}, seeds=[1])
    configs = [path.read_text() for path in out.glob("runs/*/config.yaml")]
    assert ["refit_ngrams: false" in config for config in configs] == [True, True]
