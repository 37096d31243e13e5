"""What `apply` must do on every architecture that it covers."""

import warnings

import keras
import numpy as np
import pytest
import stock_models
import support
from stock_models import HEADS, IDS, INNER, WIDTH

import keras_unidrop as ud

MODELS = {**stock_models.KERAS, **stock_models.HUB}
NONE = support.NO_DROPOUT
EVERY = ud.UniDropConfig(residual=0.1, head=0.1, data_mode="blank")


@pytest.fixture(
    scope="module",
    params=[
        *stock_models.KERAS,
        *(pytest.param(name, marks=pytest.mark.hub) for name in stock_models.HUB),
    ],
)
def built(request):
    keras.utils.set_random_seed(1)
    make, *counts = MODELS[request.param]
    return *make(), counts


@pytest.fixture
def case(built, request):
    """A model, a way to apply to it that allows no gap, its inputs, and its counts of parts."""
    model, inputs, counts = built

    def apply(rates):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "UniDrop did not reach")
            options = (
                {"tokenizer": request.getfixturevalue("tokenizer")} if rates.blanks_tokens else {}
            )
            assert ud.apply(model, rates, seed=1, **options) is model

    yield model, apply, inputs, counts
    ud.remove(model)


def test_the_model_stays_what_it_was(case, tmp_path):
    model, apply, inputs, _ = case

    def facts():
        return type(model), [(w.path, id(w)) for w in model.weights], model.count_params()

    before, variables, clean = facts(), len(model.variables), np.asarray(model(inputs))
    model.save_weights(tmp_path / "before.weights.h5")
    apply(EVERY)
    once = np.asarray(model(inputs, training=True))
    assert facts() == before and not np.allclose(once, clean)
    model.load_weights(tmp_path / "before.weights.h5")
    np.testing.assert_array_equal(model(inputs), clean)
    apply(EVERY)  # The same seed again gives the same noise, and not twice as much.
    np.testing.assert_array_equal(model(inputs, training=True), once)
    assert ud.remove(model) is model and len(model.variables) == variables
    np.testing.assert_array_equal(model(inputs, training=True), clean)


def watch(monkeypatch, layer_class):
    """Returns a list that gets the inputs and the outputs of each call of such a layer."""
    original, seen = layer_class.call, []

    def call(self, inputs, *args, **kwargs):
        outputs = original(self, inputs, *args, **kwargs)
        seen.append((np.asarray(inputs), np.asarray(outputs)))
        return outputs

    monkeypatch.setattr(layer_class, "call", call)
    return seen


@pytest.mark.parametrize("field", ["attention", "activation", "qkv", "output", "residual"])
def test_a_feature_dropout_has_its_place_and_rate(case, field, monkeypatch):
    model, apply, inputs, (encoders, decoders, attentions) = case
    apply(NONE.replace(**{field: 0.3}))
    assert not np.allclose(model(inputs, training=True), model(inputs, training=True))
    seen = watch(monkeypatch, ud.layers.FeatureDropout)
    model(inputs, training=True)
    blocks = encoders + decoders
    counts = {"attention": attentions, "activation": blocks, "qkv": 3 * attentions, "output": 1}
    assert len(seen) == counts.get(field, attentions + blocks)
    for before, after in seen:
        assert np.mean(after[before != 0] == 0) == pytest.approx(0.3, abs=0.09)
        np.testing.assert_allclose(after[after != 0], before[after != 0] / 0.7, rtol=1e-5)
        if field == "attention":
            assert before.shape[1] == HEADS and np.allclose(before.sum(-1), 1, atol=1e-5)
        elif field == "qkv":
            assert np.prod(before.shape[2:]) in (WIDTH, WIDTH // 2)  # Grouped keys are narrower.
        else:
            assert before.shape[-1] in ((INNER,) if field == "activation" else (WIDTH, 20))


def test_drop_head_zeroes_whole_heads_for_each_example(case, monkeypatch):
    model, apply, inputs, (*_, attentions) = case
    apply(NONE.replace(head=0.4))
    seen = watch(monkeypatch, ud.layers.DropHead)
    assert not np.allclose(model(inputs, training=True), model(inputs))
    dropped = np.array([(after == 0).mean((1, 3)) for _, after in seen])
    assert dropped.shape == (attentions, len(IDS), HEADS) and set(dropped.ravel()) == {0, 1}
    assert dropped.mean() == pytest.approx(0.4, abs=0.13)


def test_layer_drop_skips_each_block_on_its_own(case):
    model, apply, inputs, (encoders, decoders, _) = case
    field, blocks = ("decoder_layer", decoders) if decoders else ("encoder_layer", encoders)
    apply(NONE.replace(**{field: 0.5}))
    outcomes = {np.asarray(model(inputs, training=True)).tobytes() for _ in range(14)}
    assert len(outcomes) == 2**blocks and np.asarray(model(inputs)).tobytes() in outcomes
    apply(ud.UniDropConfig(token=0))
    assert ud.describe(model).count("LayerDrop") == blocks


def test_word_dropout_blanks_the_sources_tokens_alone(case, monkeypatch):
    model, apply, inputs, _ = case
    apply(NONE.replace(token=0.4, sequence_keep=0, data_mode="blank"))
    seen = watch(monkeypatch, ud.layers.WordDropout)
    assert not np.allclose(model(inputs, training=True), model(inputs))
    ((_, after),) = seen
    assert after.shape == (*IDS.shape, WIDTH)
    assert (after == 0).all(-1).mean() == pytest.approx(0.4, abs=0.1)
