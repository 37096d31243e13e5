"""A Transformer behaves as Keras users expect."""

import json
import sys
import warnings
from unittest import mock

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.utils import backend

INPUTS, LABELS = support.batch_of(support.random_pairs(8), 8)
RATES = support.EVERY_DROPOUT.replace(data_mode="blank")

RELOAD = """
import json, sys, warnings
import keras_unidrop
import keras, numpy as np
from models.test_keras_api import INPUTS, LABELS

with warnings.catch_warnings():
    warnings.simplefilter("error")
    model = keras.saving.load_model(sys.argv[1], safe_mode=True)
arrays = [model(INPUTS), *(variable.numpy() for variable in model.optimizer.variables)]
model.train_on_batch(INPUTS, LABELS)
np.savez(sys.argv[2], *arrays, *model.get_weights())
print(json.dumps([model.unidrop.get_config(), model.jit_compile]))
"""


@pytest.fixture(scope="module")
def fitted():
    model = support.small_model(rates=RATES)
    model.compile(ud.training.adam(0.02, 5), metrics=["accuracy"])
    history = model.fit(
        INPUTS, LABELS, batch_size=4, epochs=15, validation_data=(INPUTS, LABELS), verbose=0
    )
    return model, history.history


def test_fit_learns_and_logs(fitted):
    history = fitted[1]
    assert set(history) == {"loss", "accuracy", "val_loss", "val_accuracy"}
    assert history["val_loss"][-1] < history["val_loss"][0] - 0.5


def test_evaluation_is_per_token_unsmoothed_and_without_padding(fitted):
    model = fitted[0]
    logits = model.predict(INPUTS, batch_size=4, verbose=0)
    np.testing.assert_allclose(logits, model(INPUTS), atol=1e-5)
    real = LABELS > 0
    losses = keras.losses.sparse_categorical_crossentropy(LABELS, logits, from_logits=True).numpy()
    expected = [losses[real].mean(), (logits.argmax(-1) == LABELS)[real].mean()]
    assert model.evaluate(INPUTS, LABELS, batch_size=4, verbose=0) == pytest.approx(expected, 1e-5)


def test_a_saved_model_goes_on_in_a_new_process_as_the_live_one_does(fitted, tmp_path):
    model = fitted[0]
    model.save(tmp_path / "model.keras")
    printed = support.run_python("-c", RELOAD, tmp_path / "model.keras", tmp_path / "state.npz")
    assert json.loads(printed) == [RATES.get_config(), True]
    expected = [model(INPUTS), *(variable.numpy() for variable in model.optimizer.variables)]
    model.train_on_batch(INPUTS, LABELS)
    # Equal lists of weights after a step: the same noise, and still a single embedding table.
    reloaded = list(np.load(tmp_path / "state.npz").values())
    support.assert_all_close(reloaded, [*expected, *model.get_weights()], 1e-6)


def test_the_default_recipe():
    model = support.small_model()
    model.compile()
    assert model.jit_compile
    assert (model.optimizer.beta_1, model.optimizer.beta_2) == (0.9, 0.98)
    assert model.loss.label_smoothing == 0.1
    schedule = ud.training.WarmupSchedule(0.01, warmup_steps=100)
    rates = [float(schedule(update - 1)) for update in (1, 50, 100, 400)]
    assert rates == pytest.approx([0.0001, 0.005, 0.01, 0.005])


def test_a_stock_loss_and_optimizer_leave_padding_out():
    model = support.small_model()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("rmsprop", loss, run_eagerly=True)
    expected = float(ud.training.TokenCrossEntropy(0.0)(LABELS, model(INPUTS)))
    assert model.test_on_batch(INPUTS, LABELS) == pytest.approx(expected, 1e-5)
    assert model.train_on_batch(INPUTS, LABELS) == pytest.approx(expected, 1e-5)
    assert model.test_on_batch(INPUTS, LABELS) < expected


def test_it_is_functional_and_has_a_summary(capsys):
    model = support.small_model()
    model.summary()
    assert "decoder_0" in capsys.readouterr().out
    assert {"source", "target"} <= set(model.input)
    with pytest.raises(ValueError, match='"source" and "target"'):
        model({"src": INPUTS["source"], "target": INPUTS["target"]})


def test_keras_export_maps_ids_to_logits(tmp_path):
    model = support.small_model(rates=RATES)
    model.export(tmp_path / "ids", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "ids")
    np.testing.assert_allclose(loaded.serve(INPUTS), model(INPUTS), atol=1e-5)


def fit_warnings(rates, data):
    model = support.small_model(rates=rates)
    model.compile()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            model.fit(data, epochs=0, verbose=0)
    return [str(warning.message) for warning in caught if warning.category is UserWarning]


def test_data_dropout_is_never_silently_missing_or_doubled(tokenizer):
    delete, blank = ud.UniDropConfig(), ud.UniDropConfig(data_mode="blank")
    clean = tf.data.Dataset.from_tensors((INPUTS, LABELS))
    own = clean.apply(ud.data.word_dropout(fields=[(0, "source")])).prefetch(1)
    ours = ud.data.translation_dataset(support.pairs(), tokenizer, unidrop=delete)

    (missing,) = fit_warnings(delete, clean)
    assert "word_dropout" in missing and 'data_mode="blank"' in missing
    (doubled,) = fit_warnings(blank, ours)
    assert "twice" in doubled
    for rates, data in [(delete, own), (delete, ours.take(2)), (blank, clean)]:
        assert fit_warnings(rates, data) == []


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (support.small_model, {}),
        (support.small_classifier, {}),
        (support.small_classifier, {"window": 8, "pooling": "smooth_max", "ngram_buckets": 8}),
    ],
)
def test_a_clone_computes_the_same_from_the_same_weights(make, options):
    model = make(rates=RATES, **options)
    model.compile()
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    ids = INPUTS["source"]
    inputs = {
        name: np.sign(ids) if "_segments" in name or "type" in name else ids for name in model.input
    }
    support.assert_all_close(clone(inputs), model(inputs))
    assert not {*map(id, clone.weights)} & {*map(id, model.weights)}


def test_a_model_cut_at_the_pooling_saves_and_loads(tmp_path):
    model = support.small_classifier()
    features = keras.Model(model.input, model.get_layer("pooling").output)
    features.save(tmp_path / "features.keras")
    inputs = {"token_ids": INPUTS["source"], "type_ids": 0 * INPUTS["source"]}
    support.assert_all_close(
        keras.saving.load_model(tmp_path / "features.keras")(inputs), features(inputs)
    )


class OwnSchedule(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1


def own_metric(y_true, y_pred):
    return keras.ops.mean(y_pred, axis=-1)


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"optimizer": keras.optimizers.SGD(OwnSchedule())},
        lambda: {"loss": own_metric},
        lambda: {"metrics": [own_metric]},
        lambda: {"loss": lambda y_true, y_pred: y_pred[..., 0]},
    ],
)
def test_a_translator_compiled_with_unregistered_objects_opens(tokenizer, tmp_path, options):
    model = support.small_model(tokenizer.vocabulary_size)
    model.compile(**options())
    ud.Translator(model, tokenizer).save(tmp_path)
    support.assert_all_close(ud.load(tmp_path).model(INPUTS), model(INPUTS), 0)


def test_a_truncated_model_is_called_damaged(tokenizer, tmp_path):
    ud.Translator(support.small_model(tokenizer.vocabulary_size), tokenizer).save(tmp_path)
    path = tmp_path / "model.keras"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"model\.keras is damaged"):
        ud.load(tmp_path)


def test_fused_attention_gives_the_same_logits_and_gradients(monkeypatch):
    model = support.small_model(rates=support.NO_DROPOUT.replace(attention=0.5))
    inputs, labels = (tf.nest.map_structure(lambda a: a.copy(), x) for x in (INPUTS, LABELS))
    for array in (*inputs.values(), labels):
        array[-1] = 0
    loss, gradients = support.loss_and_gradients(model, inputs, labels)
    fused = mock.Mock(wraps=keras.ops.dot_product_attention)
    monkeypatch.setattr(keras.ops, "dot_product_attention", fused)
    monkeypatch.setattr(backend, "has_fused_attention", lambda: True)
    model(inputs, training=True)
    assert not fused.called  # FD-1 needs the weights.
    found = support.loss_and_gradients(model, inputs, labels)
    support.assert_all_close([found[0], *found[1]], [loss, *gradients])
    assert fused.call_count == 3
    any_size = {name: tf.TensorSpec([None, None], tf.int32) for name in inputs}
    traced = tf.function(lambda x: model(x), input_signature=[any_size])
    support.assert_all_close(traced(inputs), model(inputs))


@pytest.mark.parametrize(
    ("name", "device", "is_enabled", "expected"),
    [
        ("jax", "gpu", True, True),
        ("jax", "gpu", False, False),
        ("jax", "tpu", True, False),
        ("jax", "cpu", True, False),
        ("torch", "gpu", True, True),
        ("torch", "gpu", False, False),
        ("tensorflow", "gpu", True, False),
    ],
)
def test_attention_is_fused_only_where_that_is_right_and_allowed(
    name, device, is_enabled, expected
):
    library = mock.Mock(default_backend=lambda: device)
    library.cuda.is_available = lambda: device == "gpu"
    with (
        mock.patch("keras.config.backend", lambda: name),
        mock.patch.dict(sys.modules, {name: library}),
    ):
        try:
            if not is_enabled:
                keras.config.disable_flash_attention()
            assert backend.has_fused_attention() == expected
        finally:
            keras.config.enable_flash_attention()


@pytest.mark.parametrize("make", [support.small_model, support.small_classifier])
def test_a_model_without_biases_is_one_whose_biases_are_zero(make, tmp_path):
    with_biases, model = make(), make(use_bias=False)
    inputs = INPUTS if model.kind == "translator" else INPUTS["source"]
    assert {w.path for w in model.weights if w.name in ("bias", "beta")} <= {"head/bias"}
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    support.assert_all_close(loaded(inputs), with_biases(inputs))


@pytest.mark.parametrize("make", [support.small_model, support.small_classifier])
def test_no_two_weights_share_a_path(make):
    paths = [weight.path for weight in make().weights]
    assert len(set(paths)) == len(paths)
