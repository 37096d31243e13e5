"""A translator's run with text in one language. The sentences are model-written."""

import pandas as pd
import pytest
import support

import keras_unidrop as ud
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.errors import InputError
from keras_unidrop.runs.tasks import monolingual
from keras_unidrop.settings.parse import from_keywords

PAIRS, VALID = support.PAIRS[4:], support.PAIRS[:4]
GERMAN = [f"{first} {second}" for first in support.SOURCES[4:9] for second in support.SOURCES[9:15]]
ENGLISH = [
    f"{first} {second}" for first in support.TARGETS[4:9] for second in support.TARGETS[9:15]
]
FLAGS = {"pairs": PAIRS, "valid_pairs": VALID, "monolingual_target": ENGLISH, **support.SMALL}


def task(**flags):
    return support.task("translator", *from_keywords("translator", FLAGS | flags))


class Reversing:
    """Stands in for the earlier stages, whose models write each line backwards."""

    def __init__(self, folder):
        self.folder, self.tasks, self.lines = folder, {}, []
        self.model = support.linear_model(3)

    def train(self, name, task, tokenizer=None):
        self.tasks[name] = task
        return self

    def chiefs(self, work):
        return work()

    def translate(self, lines):
        self.lines += lines
        return [line[::-1] for line in lines]


def test_each_text_stays_on_its_side_and_none_of_validation_trains(tmp_path):
    leaks = [target.lower() for _, target in VALID] + [VALID[0][0][::-1]]
    both = task(monolingual_target=ENGLISH + leaks, monolingual_source=[*GERMAN, VALID[1][0]])
    both.run_earlier_stages(runner := Reversing(tmp_path), None)
    made = [(line[::-1], line) for line in ENGLISH] + [(line, line[::-1]) for line in GERMAN]
    assert sorted(as_pairs(both._pairs)) == sorted(made + PAIRS * 2)
    assert as_pairs(runner.tasks["backward"]._pairs) == [pair[::-1] for pair in PAIRS]
    assert runner.tasks["backward"].validation_rows() == [pair[::-1] for pair in VALID]
    assert as_pairs(runner.tasks["forward"]._pairs) == PAIRS


@pytest.mark.parametrize("source", [None, GERMAN])
def test_the_last_model_goes_on_from_a_forward_one_at_a_lower_rate(tmp_path, source):
    run, runner, last = (
        task(monolingual_source=source),
        Reversing(tmp_path),
        support.linear_model(3),
    )
    runner.model.set_weights([each + 5 for each in last.get_weights()])
    run.run_earlier_stages(runner, None)
    run.start_model(last, None)
    assert support.largest_change(last.get_weights(), runner.model.get_weights()) == 5 * (
        not source
    )
    assert run.recipe.optimizer["peak_rate"] == (0.002 if source else 0.005)


@pytest.mark.parametrize("source", [None, GERMAN])
@pytest.mark.parametrize("budget", ["steps", "minutes"])
def test_all_stages_together_take_the_budget(budget, source):
    run = task(**{budget: 1000}, monolingual_source=source)
    earlier = [run._earlier_task(side).recipe.budget[budget] for side in run._pools]
    translating = len(earlier) * run._translating_minutes if budget == "minutes" else 0
    assert sum(earlier) + translating + run.recipe.fit_budget[budget] == pytest.approx(1000)
    assert min(run.recipe.fit_budget[budget], *earlier) > 150
    assert run.recipe.rates.subword and not run.recipe.rates.token


def test_the_backward_model_does_not_take_the_settings_of_fine_tuning(run_folder):
    run = task(start_from=run_folder, steps=100, hidden_dim=None, num_heads=None)
    again = support.task("translator", run.recipe.nested())
    first, second = (each._earlier_task("target").recipe for each in (run, again))
    assert first.values == second.values and first["training.peak_rate"] == 0.005
    run.leave_out_of_pool([("nein", ENGLISH[0].lower())])
    assert sorted(run._pools["target"]) == sorted(zip(ENGLISH[1:]))


def test_translating_resumes_and_keeps_to_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr(monolingual, "_LINES_IN_A_FILE", 8)
    model = Reversing(tmp_path)
    monolingual._translate(model, ENGLISH, tmp_path, minutes=1e-12)
    assert model.lines == ENGLISH[:8]
    found = monolingual._translate(model, ENGLISH, tmp_path, minutes=1)
    assert model.lines == ENGLISH and found.count(b",") == len(ENGLISH) - 1


def test_stored_translations_are_not_made_again(tmp_path):
    (tmp_path / "translations").mkdir()
    sample = support.ROOT / "tests/stored/translations_1.json"
    (tmp_path / "translations/00000000.json").write_bytes(sample.read_bytes())
    found = monolingual._translate(Reversing(tmp_path), ["A", "B", "NO"], tmp_path, minutes=1)
    assert found == b'["guten morgen", "danke", "ON"]'


def test_a_table_needs_the_column_of_its_language():
    frame = pd.DataFrame({"de": GERMAN, "en": ENGLISH})
    with pytest.raises(InputError, match="`monolingual_target` must be one sentence a line"):
        task(monolingual_target=frame)
    pairs = pd.DataFrame(PAIRS, columns=["de", "en"])
    run = task(pairs=pairs, languages=["de", "en"], monolingual_target=frame)
    assert sorted(run._pools["target"]) == sorted(zip(ENGLISH))


def test_a_run_resumes_after_its_first_stage(tmp_path, eager, monkeypatch):
    flags = FLAGS | {"monolingual_target": ENGLISH[:10], "steps": 4, "verbose": False}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            ud.Translator, "translate", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        ud.train(tmp_path, **flags)
    backward = support.snapshot(tmp_path / "stages")
    with pytest.raises(InputError, match="holds another run"):
        ud.train(tmp_path, **flags | {"monolingual_target": ENGLISH})
    monkeypatch.setattr(ud.Translator, "translate", lambda _, lines: [*map(str.lower, lines)])
    ud.train(tmp_path, **flags)
    assert backward.items() < support.snapshot(tmp_path / "stages").items()
    assert [support.metrics(f)[-1]["step"] for f in (tmp_path / "stages/backward", tmp_path)] == [
        1,
        3,
    ]


@pytest.mark.slow
def test_the_command_with_both_sides(tmp_path):
    files = (
        support.write_pairs(tmp_path),
        support.write_pairs(tmp_path, zip(GERMAN, ENGLISH, strict=True), "mono"),
    )
    status, _, err = support.command(
        *("train", "--source", files[0][0], "--target", files[0][1], "--out", tmp_path / "run"),
        *("--monolingual-source", files[1][0], "--monolingual-target", files[1][1]),
        *("--steps", 12, "--num-encoder-layers", 1, "--num-decoder-layers", 1, "--hidden-dim", 16),
    )
    assert status == 0 and "Stage 3 of 3" in err and "with the pool" in err, err
    assert "failed" not in err and len(ud.load(tmp_path / "run").translate(GERMAN[:2])) == 2
