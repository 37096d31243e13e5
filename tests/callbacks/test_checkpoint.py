import errno
import os
import signal

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.callbacks import Budget, Checkpoint, EarlyStopping
from keras_unidrop.training.tf_backend.steps import steps_of

X = np.random.default_rng(0).normal(size=(12, 4)).astype("float32")

KILLED_WHILE_SAVING = """
import os, signal, sys
import numpy as np
from callbacks.test_checkpoint import fit

def cut_short(file, *args, **kwargs):
    file.write(b"PK half a checkpoint")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)

np.savez = cut_short
fit(sys.argv[1])
"""


def fit(folder, *callbacks, x=X, rate=0.1, epochs=4, **options):
    """Four epochs of three shuffled batches, with dropout."""
    keras.utils.set_random_seed(1)
    model = support.linear_model(4, dropout=0.3)
    model.compile(ud.training.adam(rate, 3), "mse", jit_compile=False)
    checkpoint = Checkpoint(folder, **options)
    model.fit(
        x, X.sum(1), batch_size=4, epochs=epochs, callbacks=[checkpoint, *callbacks], verbose=0
    )
    return model, checkpoint


def at_step(step, action):
    callback = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: (
            callback.model.progress.step == step and action(callback.model)
        )
    )
    return callback


def scripted(name, values):
    """Logs the values epoch by epoch, and sets the weights to the epoch's number."""

    def end(epoch, logs):
        logs[name] = values[epoch]
        callback.model.set_weights([np.full((4, 1), epoch + 1)])

    callback = keras.callbacks.LambdaCallback(on_epoch_end=end)
    return callback


def losses(model):
    return [record["loss"] for record in model.progress.history]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("whole"))[0]


@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_ten_steps_equal_six_a_restart_and_four(tokenizer, two_replicas, tmp_path, replicas):
    strategy = two_replicas if replicas == 2 else tf.distribute.get_strategy()

    def run(folder, steps):
        seen = []
        rates = support.EVERY_DROPOUT
        pairs = support.pairs(support.PAIRS * 2)
        data = ud.data.translation_dataset(pairs, tokenizer, unidrop=rates, batch_tokens=96, seed=1)
        assert 6 % len(data) and len(data) < 10
        with strategy.scope():
            model = support.small_model(tokenizer.vocabulary_size, rates)
            model.compile(ud.training.adam(0.01, 8), jit_compile=replicas == 1)
        steps_object = steps_of(model)
        train = steps_object.train

        def watched(batches):
            seen.append(
                (batches[0][0]["source"].numpy().tolist(), float(model.optimizer.learning_rate))
            )
            return train(batches)

        steps_object.train = watched
        model.fit(data, epochs=9, callbacks=[Budget(steps=steps), Checkpoint(folder)], verbose=0)
        return seen, model

    whole, expected = run(tmp_path / "whole", 10)
    (first, _), (second, resumed) = run(tmp_path / "cut", 6), run(tmp_path / "cut", 10)
    assert (len(first), len(second)) == (6, 4)
    assert first + second == whole
    support.assert_all_close(resumed.get_weights(), expected.get_weights(), 0)
    assert losses(resumed) == pytest.approx(losses(expected))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("step", [5, 6])
def test_a_signal_saves_and_exits_and_the_run_resumes(uninterrupted, tmp_path, number, step):
    handler = signal.getsignal(number)
    with pytest.raises(SystemExit) as stopped:
        fit(tmp_path, at_step(step, lambda _: os.kill(os.getpid(), number)))
    assert stopped.value.code == 128 + number
    assert signal.getsignal(number) == handler
    steps = []
    model, _ = fit(
        tmp_path,
        keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(1)),
    )
    assert len(steps) == 12 - step
    support.assert_all_close(model.get_weights(), uninterrupted.get_weights(), 0)
    assert losses(model) == pytest.approx(losses(uninterrupted))


def test_after_kill_9_during_a_save_the_previous_checkpoint_loads(uninterrupted, tmp_path):
    fit(tmp_path, epochs=2)
    support.finish(support.start_python("-c", KILLED_WHILE_SAVING, tmp_path), -signal.SIGKILL)
    assert list(tmp_path.glob(".partial*"))
    model, _ = fit(tmp_path)
    assert model.history.epoch == [2, 3]
    support.assert_all_close(model.get_weights(), uninterrupted.get_weights(), 0)
    assert not list(tmp_path.glob(".partial*"))


def test_a_full_disk_leaves_the_previous_checkpoint(tmp_path, monkeypatch):
    def full(file, *args, **kwargs):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    fit(tmp_path, epochs=2)
    before = support.snapshot(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", full)
        fit(tmp_path, every_steps=1)
    assert support.snapshot(tmp_path) == before
    assert fit(tmp_path)[0].history.epoch == [2, 3]


@pytest.mark.parametrize(
    ("options", "saved"), [({"every_steps": 2}, 4), ({"every_minutes": 1e-9}, 4), ({}, 3)]
)
def test_checkpoints_come_by_steps_by_time_and_by_epochs(tmp_path, options, saved):
    def crash(model):
        raise RuntimeError("power cut")

    with pytest.raises(RuntimeError):
        fit(tmp_path, at_step(5, crash), **options)
    assert fit(tmp_path, epochs=0)[0].progress.step == saved


def test_the_best_checkpoint_is_kept_across_a_restart(tmp_path):
    for epochs in (3, 4):
        bleu = scripted("val_bleu", [10, 30, 20, 15])
        _, checkpoint = fit(tmp_path, bleu, epochs=epochs, keep=1, monitor="val_bleu")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["latest.npz", "step-00000006.npz"]
    np.testing.assert_array_equal(checkpoint.best_weights(), np.full((1, 4, 1), 2))


def test_averaging_weights_1_and_3_gives_2(tmp_path):
    _, checkpoint = fit(
        tmp_path, scripted("val_loss", [1.0, 9.0, 2.0, 8.0]), keep=2, monitor="val_loss"
    )
    np.testing.assert_array_equal(checkpoint.average_weights(), np.full((1, 4, 1), 2))


def test_early_stopping_keeps_its_count_across_a_restart(tmp_path):
    for epochs, expected in [(3, 3), (9, 4), (9, 4)]:
        log = scripted("val_loss", [5, 3, 4, 3, 1, 1, 1, 1, 1])
        assert (
            fit(tmp_path, EarlyStopping(patience=2), log, epochs=epochs)[0].progress.epoch
            == expected
        )


def test_a_time_budget_counts_earlier_starts(tmp_path):
    def an_hour_passes(model):
        model.progress.seconds += 3600

    assert fit(tmp_path, at_step(4, an_hour_passes), Budget(minutes=30))[0].progress.step == 4
    assert fit(tmp_path, Budget(minutes=30))[0].progress.step == 4
    assert fit(tmp_path, Budget(minutes=90))[0].progress.step == 12


def test_a_loss_that_turns_nan_stops_the_run_and_leaves_the_last_good_checkpoint(
    uninterrupted, tmp_path
):
    def poison(model):
        model.set_weights([np.full((4, 1), np.nan)])

    with pytest.raises(ud.errors.DivergedError, match=r"step 8.*checkpoint of step 6"):
        fit(tmp_path, at_step(7, poison), every_steps=2)
    support.assert_all_close(fit(tmp_path)[0].get_weights(), uninterrupted.get_weights(), 0)


@pytest.mark.parametrize(("change", "named"), [({"rate": 0.2}, "schedule"), ({"x": X + 1}, "data")])
def test_another_run_is_refused(tmp_path, change, named):
    fit(tmp_path, epochs=1)
    before = support.snapshot(tmp_path)
    with pytest.raises(ValueError, match=f"another run.*{named}"):
        fit(tmp_path, **change)
    assert support.snapshot(tmp_path) == before


def test_a_model_of_the_same_shapes_with_other_heads_is_refused(tmp_path):
    def run(heads):
        model = support.small_model(num_heads=heads)
        model.compile("sgd", run_eagerly=True)
        batch = support.batch_of(support.random_pairs(2))
        model.fit(*batch, callbacks=[Checkpoint(tmp_path)], verbose=0)

    run(2)
    with pytest.raises(ValueError, match="architecture"):
        run(4)


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(ValueError, match=r"'los'.*'loss'"):
        fit(tmp_path, monitor="los")
    (tmp_path / "latest.npz").write_bytes(b"PK\x03\x04 cut off")
    with pytest.raises(ValueError, match=r"latest\.npz is damaged"):
        fit(tmp_path)
