"""`fit` waits neither for the device nor for the other workers at every step."""

import types

import keras
import numpy as np
import pytest
import support

import keras_unidrop as ud
from keras_unidrop.training.progress import EpochLogs, Progress
from keras_unidrop.training.tf_backend import ending, replicas

X = np.arange(50, dtype="float32")[:, None]


def fit(*callbacks):
    model = support.linear_model()
    model.compile(keras.optimizers.SGD(1e-4), "mse", jit_compile=False)
    return model.fit(X, X, batch_size=1, shuffle=False, callbacks=callbacks, verbose=2)


def test_logs_are_read_only_when_a_callback_wants_them(monkeypatch, tmp_path):
    reads, read = [], EpochLogs.read
    monkeypatch.setattr(
        EpochLogs,
        "read",
        lambda self: (reads.append(self._progress.step), read(self)),
    )
    checkpoint = ud.callbacks.Checkpoint(tmp_path, every_steps=33)
    seldom = fit(ud.callbacks.Budget(steps=45), keras.callbacks.History(), checkpoint)
    assert reads == [20, 33, 40, 45]

    class Reader(ud.callbacks.Budget):
        def on_train_batch_end(self, batch, logs=None):
            losses.append(logs["loss"])

    losses = []
    fit(Reader())
    assert len(set(losses)) == 50 and seldom.history["loss"] == pytest.approx([losses[44]])


def test_workers_talk_once_a_second_and_at_a_budgets_step(monkeypatch):
    progress, talks = Progress(), []
    monkeypatch.setattr(replicas, "has_workers", lambda strategy: True)
    monkeypatch.setattr(replicas, "is_chief", lambda strategy: True)
    monkeypatch.setattr(replicas, "sum_over_workers", lambda _, own: own)
    clock = types.SimpleNamespace(monotonic=lambda: progress.step / 16)
    monkeypatch.setattr(ending, "time", clock)
    model = types.SimpleNamespace(distribute_strategy=None, stop_training=False)
    horizon = types.SimpleNamespace(estimate=lambda _: 0, move_to=lambda *_: None)
    workers = ending.Agreement(model, horizon, [ud.callbacks.Budget(steps=40)])
    for progress.step in range(41):
        if workers.is_due(progress) and not workers.should_stop(progress):
            talks.append(progress.step)
    assert talks == [0, 1, 17, 33, 40]


def test_a_loss_that_turns_nan_between_two_checks_is_not_saved(tmp_path):
    model, x = support.linear_model(), X[:15].copy()
    model.compile("sgd", "mse", jit_compile=False)
    x[8] = np.nan
    checkpoint = ud.callbacks.Checkpoint(tmp_path)
    with pytest.raises(ud.errors.DivergedError, match="step 15"):
        model.fit(x / 15, x, batch_size=1, shuffle=False, callbacks=[checkpoint], verbose=2)
    assert not list(tmp_path.iterdir())
