import keras
import numpy as np
import pytest
import support
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.callbacks import Budget, Checkpoint

X = np.ones((4, 1), "float32")


def compiled():
    """Its one weight falls by exactly the learning rate in each update."""
    model = support.linear_model()
    schedule = ud.training.WarmupSchedule(1.0, 2, schedule="linear")
    model.compile(keras.optimizers.SGD(schedule), support.output_as_loss)
    return model


def rates_in(model, *callbacks, data=(X, 0 * X), **options):
    weights = []
    note = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: weights.append(model.get_weights()[0].item()),
        on_train_batch_end=lambda batch, logs: weights.append(model.get_weights()[0].item()),
    )
    model.fit(*data, batch_size=1, callbacks=[*callbacks, note], verbose=0, **options)
    return pytest.approx(-np.diff(weights), abs=1e-5)


def falling(count, out_of=None):
    return [n / (out_of or count) for n in range(count, 0, -1)]


@given(st.integers(1, 30), st.integers(1, 200))
def test_the_linear_rate_is_positive_up_to_its_end_and_zero_after(warmup, total):
    schedule = ud.training.WarmupSchedule(0.5, warmup, schedule="linear", total_steps=total)
    rates = np.asarray(schedule(np.arange(total + 3)))
    assert (rates[:total] > 0).all() and (rates[total:] == 0).all() and rates.max() <= 0.5
    assert total < 2 * warmup or rates[warmup - 1] == 0.5


@pytest.mark.parametrize("replicas", [1, 2])
def test_it_ends_with_the_epochs(replicas, two_replicas):
    with (two_replicas if replicas == 2 else tf.distribute.get_strategy()).scope():
        model = compiled()
    assert rates_in(model, epochs=2) == [0.5, *falling(7)]


def test_it_ends_with_a_nearer_budget_and_a_larger_one_goes_on(tmp_path):
    first, second = (
        rates_in(compiled(), Budget(steps=steps), Checkpoint(tmp_path), epochs=99)
        for steps in (6, 11)
    )
    assert first == [0.5, *falling(5)]
    assert second == falling(5, out_of=10)


def test_it_follows_the_clock_also_across_a_restart(tmp_path):
    class Clock(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.progress.seconds = 600.0 * self.model.progress.step + 1
            if self.model.progress.step == 7:
                raise RuntimeError("power cut")

    def run(*callbacks):
        budget, checkpoint = Budget(minutes=120), Checkpoint(tmp_path, every_steps=1)
        return rates_in(compiled(), *callbacks, budget, checkpoint, epochs=99)

    with pytest.raises(RuntimeError):
        run(Clock())

    class SteadyClock(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.progress.seconds = 600.0 * self.model.progress.step + 1

    assert run(SteadyClock()) == falling(6, out_of=11)


def test_a_second_fit_and_single_batches_still_learn():
    model = compiled()
    rates_in(model, epochs=2)
    assert rates_in(model, epochs=1) == [rate / 2 for rate in falling(4)]
    before = model.get_weights()[0].item()
    model.train_on_batch(X, 0 * X)
    assert before - model.get_weights()[0].item() == pytest.approx((2 / 13) ** 0.5, abs=1e-5)


def test_with_no_known_end_it_falls_as_the_inverse_square_root():
    batches = ((X[:1], 0 * X[:1]) for _ in range(4))
    assert rates_in(compiled(), data=[batches]) == [0.5, 1, (2 / 3) ** 0.5, 0.5**0.5]


@pytest.mark.parametrize("arguments", [{"schedule": "cosine"}, {"total_steps": 9}])
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}`"):
        ud.training.adam(0.1, 2, **arguments)


def test_short_calls_to_fit_still_climb_the_warm_up():
    model = support.linear_model()
    schedule = ud.training.WarmupSchedule(1.0, 20, schedule="linear")
    model.compile(keras.optimizers.SGD(schedule), support.output_as_loss)
    rates_in(model)
    assert rates_in(model) == [0.25, 0.3, 0.35, 0.25]
