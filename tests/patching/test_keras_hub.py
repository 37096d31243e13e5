"""keras-hub's layers, tokenizers and real weights."""

import keras
import numpy as np
import pytest
import stock_models
import support
import tensorflow as tf
from stock_models import IDS

import keras_unidrop as ud

pytestmark = pytest.mark.hub

PIECES = ["[PAD]", "[UNK]", "a", "b", "c", "##d", "[CLS]", "[SEP]", "[MASK]"]


def test_layer_drop_takes_a_decoders_keywords_and_its_cache():
    from keras_hub.layers import TransformerDecoder

    decoder = TransformerDecoder(8, 2)
    x, cache = np.ones((1, 1, 4), "float32"), np.zeros((1, 2, 3, 2, 2), "float32")
    step = {"self_attention_cache": cache, "self_attention_cache_update_index": 1}
    wrapped = ud.layers.LayerDrop(decoder, 0.999999)
    support.assert_all_close(wrapped(decoder_sequence=x, **step), decoder(x, **step), 0)
    outputs, new_cache = wrapped(decoder_sequence=x, training=True, **step)
    assert np.array_equal(outputs, x) and new_cache.shape == cache.shape
    assert wrapped(decoder_sequence=keras.Input((None, 4))).shape == (None, None, 4)


def test_a_task_with_lora_fits_on_raw_text_and_keeps_its_special_tokens(recwarn, monkeypatch):
    from keras_hub import models

    tokenizer = models.BertTokenizer(vocabulary=PIECES)
    backbone = models.BertBackbone(len(PIECES), 1, 2, 8, 12, max_sequence_length=8)
    backbone.enable_lora(2)
    preprocessor = models.BertTextClassifierPreprocessor(tokenizer, sequence_length=8)
    model = models.BertTextClassifier(backbone, 2, preprocessor=preprocessor)
    ud.apply(model, ud.UniDropConfig(data_mode="blank"))
    assert "leaves the ids [0, 6, 7, 8] alone" in ud.describe(model)
    frozen = [weight.numpy() for weight in model.non_trainable_weights]
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), jit_compile=True)
    model.fit(["a b c", "c"], [0, 1], epochs=2, verbose=0)
    support.assert_all_close(frozen, model.non_trainable_weights, 0)
    assert any(np.abs(w).max() for w in model.trainable_weights if "lora_kernel_b" in w.path)
    assert not [each for each in recwarn if "UniDrop" in str(each.message)]

    batch = tf.data.Dataset.from_tensors(preprocessor(["a b c a b", "c a"])).repeat(20)
    for row in batch.apply(ud.data.word_dropout(0, 0.9, tokenizer=tokenizer)).unbatch():
        ids = row["token_ids"].numpy()
        assert (ids[0], ids[ids > 0][-1]) == (6, 7) and np.array_equal(row["padding_mask"], ids > 0)


def test_a_backbone_alone_says_what_it_lacks():
    backbone = stock_models.HUB["bert"][0]()[0].backbone
    with pytest.warns(UserWarning, match=r"(?s)`head=`.*`tokenizer=`"):
        ud.apply(backbone, ud.UniDropConfig(data_mode="blank"))


def test_generating_is_unchanged():
    model, _ = stock_models.HUB["gpt2"][0]()
    model.compile(sampler="greedy", run_eagerly=True)
    prompt = {"token_ids": IDS[:1, :5], "padding_mask": np.arange(5)[None] < 3}
    before = model.generate(prompt, stop_token_ids=None)["token_ids"]
    after = ud.apply(model).generate(prompt, stop_token_ids=None)["token_ids"]
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize(
    ("name", "blocks"), [("distilbert/distilbert-base-uncased", 6), ("distilbert/distilgpt2", 6)]
)
def test_real_weights(name, blocks):
    from keras_hub import models

    try:
        ud.data.PretrainedTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except ud.errors.InputError as error:
        pytest.skip(f"The Hugging Face Hub cannot be reached: {error}")
    backbone = models.Backbone.from_preset(f"hf://{name}")
    inputs = {"token_ids": IDS[:2] + 2000, "padding_mask": IDS[:2] * 0 + 1}
    clean = np.asarray(backbone(inputs))
    ud.apply(backbone, ud.UniDropConfig(output=0))
    assert ud.describe(backbone).count("LayerDrop") == blocks
    np.testing.assert_array_equal(backbone(inputs), clean)
    noisy = np.asarray(backbone(inputs, training=True))
    assert np.isfinite(noisy).all() and not np.allclose(noisy, clean, atol=0.01)
