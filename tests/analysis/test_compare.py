import json
import shutil

import keras
import numpy as np
import pytest
import stock_models
import support
from stock_models import CLASSES, IDS

import keras_unidrop as ud
from keras_unidrop.analysis.comparison.runs import Training

DATA = IDS[:4], IDS[:4, 0] % CLASSES
RATES = {f"FD-3 <{rate}>": support.NO_DROPOUT.replace(qkv=rate) for rate in (0.1, 0.2, 0.3)}


def build(rate=0.1, learning_rate=0.1):
    ids = keras.Input((None,), dtype="int32")
    hidden = stock_models.TutorialBlock(rate)(keras.layers.Embedding(50, stock_models.WIDTH)(ids))
    model = keras.Model(ids, keras.layers.Dense(CLASSES)(hidden[:, 0]))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(learning_rate), loss, run_eagerly=True)
    return model


def compare(make=build, data=DATA, **options):
    return ud.compare(
        make, data, **{"validation_data": DATA, "epochs": 1, "rates": RATES, **options}
    )


@pytest.fixture
def scripted(monkeypatch):
    """Replaces training by `loss(rates, seed)`, and returns the list of the runs that were made."""

    def script(loss):
        def run(self, rates, seed):
            made.append((rates, seed))
            return {"loss": [2.0, 1.0], "val_loss": [9.0, loss(rates or {}, seed)]}

        made = []
        monkeypatch.setattr(Training, "run", run)
        return made

    return script


def test_a_run_is_what_the_user_gets_from_apply_and_fit():
    report = compare(lambda: build(0.0), seeds=[5], epochs=2, rates={"a": RATES["FD-3 <0.3>"]})
    plain, ours = report.variants
    keras.utils.set_random_seed(5)
    model = ud.apply(build(0.0), ours.rates, seed=5)
    keras.utils.set_random_seed(5)
    history = model.fit(*DATA, validation_data=DATA, epochs=2, verbose=0).history
    assert ours.scores == [pytest.approx(min(history["val_loss"]))] != plain.scores


def test_the_hopeless_get_one_seed_and_the_winner_is_held_against_the_tuned_model(scripted):
    def loss(rates, seed):
        gain = 2 * rates.get("qkv", 0) + {0.2: 0.05, 0.3: 0.1}.get(rates.get("own_dropout"), 0)
        return 3 + seed - gain * (1 + seed / 100)

    scripted(loss)
    report = compare()
    assert {variant.label: len(variant.scores) for variant in report.variants} == {
        "As it is": 3,
        **{f"Its own dropout at {rate}": 3 if rate == 0.3 else 1 for rate in (0.2, 0.3, 0.4)},
        **{"FD-3 <0.1>": 1, "FD-3 <0.2>": 3, "FD-3 <0.3>": 3},
    }
    assert report.table()[-1][3] == "−0.6120 (−0.6269 to −0.5971)"
    assert report.verdict.count("clearly better") == 2 and "own dropout at 0.3" in report.verdict
    assert "FD-3         0.3" in ud.describe(ud.apply(build(), report.best))
    assert "FD-3 &lt;0.3&gt;" in report._repr_html_() and "<0.3>" not in report.html()


@pytest.mark.parametrize(
    ("own", "ideal", "tried"),
    [
        (0.5, 0.7, [0.6, 0.7, 0.8]),
        (0.5, 0.3, [0.2, 0.3, 0.4, 0.6]),
        (0.1, 0.1, [0.2]),
        (0, 0.3, []),
    ],
)
def test_the_own_dropout_is_tuned_until_the_best_rate_lies_between_two(scripted, own, ideal, tried):
    made = scripted(lambda rates, seed: abs(rates.get("own_dropout", own) - ideal))
    compare(lambda: build(own), seeds=[1], rates={})
    assert sorted(rates["own_dropout"] for rates, _ in made[1:]) == tried


def test_the_variants_of_a_study_run_with_every_seed(scripted):
    scripted(lambda rates, seed: 5 - rates.get("qkv", 0) + rates.get("token", 0))
    report = compare(lambda: build(0.0), studies="add", rates=None)
    scores = {each.label: each.scores for each in report.variants if len(each.scores) == 3}
    wanted = {"As it is": 5, "+FD": 4.9, "+SD": 5, "+DD": 5.2, "UniDrop": 5.1}
    assert {label: scores[label][2] for label in wanted} == pytest.approx(wanted)
    assert len({str(each.rates) for each in report.variants}) == len(report.variants)


@pytest.mark.parametrize(
    ("loss", "verdict", "described"),
    [
        (lambda rates, seed: 1.0 + bool(rates), "Nothing helped", ""),
        (lambda rates, seed: np.nan if rates else 8.0, "Nothing helped", ""),
        (lambda rates, seed: 1 - rates.get("own_dropout", 0), "None of UniDrop's", "train at 0.9"),
        (lambda rates, seed: 1 - rates.get("qkv", 0) * (2.1 - seed), "may be chance", "FD-3"),
    ],
)
def test_the_verdict_is_plain(scripted, loss, verdict, described):
    scripted(loss)
    report = compare()
    assert verdict in repr(report) and verdict.split("'")[0] in report.html()
    options = {} if described else {"protected_ids": [1]}
    added = ud.describe(ud.apply(build(), report.best, **options)).partition("\n")[2]
    assert described in added and bool(added) == bool(described)


def test_it_resumes_and_refuses_the_folder_for_another_comparison(scripted, tmp_path):
    def interrupted(rates, seed):
        if seed == 2:
            raise KeyboardInterrupt
        return 1.0

    scripted(interrupted)
    with pytest.raises(KeyboardInterrupt):
        compare(folder=tmp_path)
    made = scripted(lambda rates, seed: 2.0)
    assert compare(folder=tmp_path).variants[0].scores == [1, 2, 2]
    assert {seed for _, seed in made} == {2, 3} and (tmp_path / "report.html").exists()
    for change, what in [
        ({"epochs": 2}, "arguments"),
        ({"make": lambda: build(learning_rate=0.2)}, "optimizer"),
        ({"make": lambda: build(0.3)}, "dropout"),
        ({"data": (IDS[4:8], DATA[1])}, "data"),
    ]:
        with pytest.raises(ValueError, match=f"differs in its {what}\\."):
            compare(folder=tmp_path, rates={}, **change)


def test_a_stored_comparison_opens_with_its_runs(scripted, tmp_path):
    shutil.copy(support.ROOT / "tests/stored/comparison_1.json", tmp_path / "comparison.json")
    made = scripted(lambda rates, seed: 0.0)
    report = compare(folder=tmp_path, seeds=[1])
    assert not made and all(0.1 < variant.scores[0] < 3 for variant in report.variants)


def test_a_model_that_is_not_built_starts_from_the_same_weights_in_each_run(tmp_path):
    def unbuilt():
        model = stock_models.Subclassed()
        model.compile(
            keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy", run_eagerly=True
        )
        return model

    rates = {"a": RATES["FD-3 <0.3>"]}
    options = {"seeds": [1], "rates": rates, "folder": tmp_path, "apply_arguments": {"sample": IDS}}
    with pytest.raises(ValueError, match="`monitor`"):  # This leaves the folder usable.
        compare(unbuilt, monitor="val_nothing", mode="min", **options)
    plain, ours = compare(unbuilt, **options).variants
    assert plain.scores == ours.scores


def test_a_run_that_stops_improving_is_stopped():
    report = compare(lambda: build(0.0, 0.0), seeds=[1], epochs=20, patience=2, rates={})
    assert len(report.variants[0].histories[0]["loss"]) == 3


def test_mistakes_are_explained(tmp_path):
    (tmp_path / "notes.txt").touch()
    same = build()
    for options, message in [
        ({"make": lambda: stock_models.inline()[0]}, "compiled"),
        ({"make": lambda: same}, "new model each time"),
        ({"monitor": "val_accuracy"}, "`mode`"),
        ({"monitor": "val_accuracy", "mode": "max"}, "must be one of.*val_loss"),
        ({"monitor": "loss"}, "validation figure"),
        ({"data": iter([DATA])}, "no generator"),
        ({"seeds": []}, "`seeds`"),
        ({"studies": ["tuned"]}, "`studies`"),
        ({"folder": tmp_path}, "holds other files"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(rates={}, **options)


@pytest.mark.slow
def test_it_runs_on_jax_without_tensorflow():
    script = """
import json, sys
sys.modules["tensorflow"] = None
import stock_models, keras_unidrop as ud
def build():
    model, _ = stock_models.tutorial(0.1)
    model.compile("adam", "mse")
    return model
data = stock_models.IDS, stock_models.IDS[:, :3] / 50
report = ud.compare(build, data, validation_data=data, epochs=2, seeds=[1])
print(json.dumps([variant.scores[0] for variant in report.variants]))
"""
    printed = support.run_python("-c", script, env={"KERAS_BACKEND": "jax"})
    scores = json.loads(printed.splitlines()[-1])
    assert len(set(scores)) == len(scores) >= 7
