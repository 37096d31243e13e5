"""A loss that is made in chunks gives the update of the whole, in less memory."""

import re

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.training.tf_backend import chunked_loss
from keras_unidrop.training.tf_backend.steps import steps_of

INPUTS, LABELS = support.batch_of(support.random_pairs(5, vocabulary_size=23), 7)
WHOLE_LOGITS = re.compile(r"f32\[(5,7|35),23\]")


def trained(strategy=None, architecture=None, weights=None, batch_size=5, lora=0, **options):
    with (strategy or tf.distribute.get_strategy()).scope():
        layers = {"num_encoder_layers": 1, "num_decoder_layers": 1}
        model = support.small_model(23, architecture=architecture, **layers)
        if lora:
            model.enable_lora(lora)
        model.compile(keras.optimizers.SGD(0.5), **options)
    fit = model.fit(INPUTS, LABELS, batch_size, sample_weight=weights, shuffle=False, verbose=0)
    return model, fit.history


def has_whole_logits(model):
    batch = tf.nest.map_structure(tf.constant, (INPUTS, LABELS))
    program = steps_of(model)._gradient_sums.experimental_get_compiler_ir(batch)("optimized_hlo")
    return bool(WHOLE_LOGITS.search(program))


def counted_calls(monkeypatch):
    """Returns a list that gets the batch's size whenever a loss in chunks is traced."""
    calls, compute = [], chunked_loss.mean_loss_in_chunks

    def noting(model, layer, *others):
        calls.append(layer.logits.shape[0])
        return compute(model, layer, *others)

    monkeypatch.setattr(chunked_loss, "mean_loss_in_chunks", noting)
    return calls


def use_small_chunks(monkeypatch):
    monkeypatch.setattr(chunked_loss, "_MOST_LOGITS", 1)
    monkeypatch.setattr(chunked_loss, "_FEWEST_ROWS", 9)  # 35 tokens make 4, the last not full.


@pytest.mark.parametrize(
    "case",
    [
        {"architecture": {"logit_bias": True}, "weights": np.arange(5.0), "loss_weights": 2.0},
        pytest.param({}, marks=pytest.mark.slow),
        pytest.param(
            {"architecture": {"untied_output": True, "scale_logits": True}}, marks=pytest.mark.slow
        ),
    ],
)
def test_chunks_give_the_same_update_and_no_whole_logits(monkeypatch, case):
    whole, expected = trained(**case)
    assert has_whole_logits(whole)
    use_small_chunks(monkeypatch)
    chunked, found = trained(**case)
    assert not has_whole_logits(chunked)
    assert found["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    support.assert_all_close(whole.get_weights(), chunked.get_weights())


@pytest.mark.slow
def test_two_replicas_in_chunks_give_one_devices_update(monkeypatch, two_replicas):
    whole, _ = trained()
    use_small_chunks(monkeypatch)
    calls = counted_calls(monkeypatch)
    support.assert_all_close(whole.get_weights(), trained(two_replicas)[0].get_weights())
    assert calls


@pytest.mark.slow
@pytest.mark.parametrize("lora", [0, 2])
def test_batches_of_several_shapes_are_all_made_in_chunks(monkeypatch, lora):
    whole, _ = trained(batch_size=3, lora=lora)
    use_small_chunks(monkeypatch)
    calls = counted_calls(monkeypatch)
    support.assert_all_close(whole.get_weights(), trained(batch_size=3, lora=lora)[0].get_weights())
    assert calls == [3, None]


class OwnLoss(ud.models.Transformer):
    def compute_loss_sums(self, *arguments):
        total, count = super().compute_loss_sums(*arguments)
        return 2 * total, count


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (ud.models.Transformer, {}, True),
        (OwnLoss, {}, False),
        (ud.models.Transformer, {"metrics": ["accuracy"]}, False),
        (ud.models.Transformer, {"consistency": 1.0}, False),
        (ud.models.Transformer, {"loss": keras.losses.SparseCategoricalCrossentropy(True)}, False),
    ],
)
def test_whatever_else_reads_the_logits_gets_them_whole(monkeypatch, kind, options, expected):
    use_small_chunks(monkeypatch)
    model = kind(23, **support.SMALL)
    model.compile(**options)
    logits = tf.zeros((5, 7, 23))
    seen = [chunked_loss.OutputLayer(logits, None, None)]
    assert chunked_loss.needs_chunks(model, logits, seen) == expected
    assert not chunked_loss.needs_chunks(model, logits + 1, seen)
