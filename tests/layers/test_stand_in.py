"""Our layers and models in the place of Keras's."""

import keras
import numpy as np
import pytest
import support

import keras_unidrop as ud

QUERY, VALUE, KEY = (
    np.random.default_rng(n).normal(size=shape).astype("float32")
    for n, shape in enumerate([(2, 3, 7), (2, 5, 6), (2, 5, 4)])
)


def test_attention_takes_keras_arguments_and_gives_its_results():
    ours, theirs = (
        kind(2, 3, 5) for kind in (ud.layers.MultiHeadAttention, keras.layers.MultiHeadAttention)
    )
    call = {"value": VALUE, "key": KEY, "return_attention_scores": True}
    call["attention_mask"] = np.tri(3, 5, dtype=bool)[None].repeat(2, 0)
    found = ours(QUERY, **call)
    theirs(QUERY, **call)
    pairs = zip(ours.get_weights(), theirs.weights, strict=True)
    theirs.set_weights([array.reshape(weight.shape) for array, weight in pairs])
    support.assert_all_close(found, theirs(QUERY, **call))
    symbolic = ours(
        keras.Input((3, 7)),
        keras.Input((5, 6)),
        key=keras.Input((5, 4)),
        return_attention_scores=True,
    )
    assert [each.shape[1:] for each in symbolic] == [(3, 7), (2, 3, 5)]
    assert ud.layers.MultiHeadAttention.from_config(ours.get_config()).value_dim == 5
    assert ud.layers.MultiHeadAttention(2, dropout=0.3).drop_weights.rate == 0.3
    with pytest.raises(ValueError, match="Pass `key` by name"):
        ud.layers.MultiHeadAttention(2, 3)(QUERY, VALUE, KEY)


def test_a_block_takes_a_config():
    rates = ud.UniDropConfig(attention=0.2, activation=0.3, qkv=0.4, head=0.5)
    config = ud.layers.TransformerDecoder(8, 2, unidrop=rates).get_config()
    names = "dropout", *(f"{name}_dropout" for name in ("attention", "activation", "qkv", "head"))
    assert [config[name] for name in names] == [0.1, 0.2, 0.3, 0.4, 0.5]
    with pytest.raises(ValueError, match="not both"):
        ud.layers.TransformerEncoder(8, 2, unidrop=rates, dropout=0.2)


def translator():
    return support.small_model(rates=support.EVERY_DROPOUT.without("data")), *support.batch_of(
        support.random_pairs(4)
    )


def classifier():
    return support.small_classifier(), support.padded([[2, 7, 3], [2, 8, 9, 3]]), np.array([0, 1])


@pytest.mark.parametrize("make", [translator, classifier])
def test_lora_trains_only_its_own_weights_and_is_saved(make, tmp_path, eager):
    model, inputs, labels = make()
    clean = model(inputs)
    model.enable_lora(2)
    support.assert_all_close(model(inputs), clean)
    assert not [w.path for w in model.trainable_weights if w.name in ("kernel", "embeddings")][1:]
    model.compile(keras.optimizers.Adam(0.05))
    model.fit(inputs, labels, epochs=3, verbose=0)
    assert all(np.abs(w).max() > 0 for w in model.weights if w.name == "lora_kernel_b")
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    support.assert_all_close(loaded(inputs), model(inputs))
    assert len(loaded.trainable_weights) == len(model.trainable_weights)


@pytest.mark.parametrize("make", [translator, classifier])
def test_quantize_shrinks_the_kernels_and_is_saved(make, tmp_path):
    model, inputs, _ = make()
    clean = model(inputs)
    model.quantize("int8")
    assert {w.dtype for w in model.weights if w.name == "kernel"} == {"int8"}
    assert 0 < support.largest_change(model(inputs), clean) < 0.1
    model.save(tmp_path / "model.keras")
    support.assert_all_close(
        keras.saving.load_model(tmp_path / "model.keras")(inputs), model(inputs)
    )
    with pytest.raises(ValueError, match="before `quantize`"):
        model.prune()


def test_a_quantized_translator_exports(run_folder, tmp_path):
    translator = ud.load(run_folder)
    translator.model.quantize("int8")
    exported = ud.load(translator.export(tmp_path / "serving", beam_size=1, check=False))
    assert exported.translate(support.SOURCES) == support.TARGETS
    with pytest.raises(ValueError, match="before `quantize`"):
        translator.export(tmp_path / "other", format="ctranslate2")
