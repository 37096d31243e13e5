import json
import os
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import safetensors.numpy
import support
import tensorflow as tf
import tiny_models
from hypothesis import example, given, settings
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts, model_inputs
from keras_unidrop.data.tokenization.pretrained_tokenizer import library_tokenizer

REFERENCES = json.loads(Path(__file__).with_name("references.json").read_text())
MINILM, ROBERTA = "sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"
DISTILBERT, XLM_ROBERTA = "distilbert/distilbert-base-uncased", "FacebookAI/xlm-roberta-base"
LARGE = pytest.mark.skipif(
    not os.environ.get("LARGE_MODELS"), reason="Set LARGE_MODELS=1 to download 1.6 GB for it."
)


def hub_tokenizer(name):
    try:
        return ud.data.PretrainedTokenizer.from_pretrained(name)
    except ud.errors.InputError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip(f"The Hugging Face Hub cannot be reached: {error}")


def load(folder):
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(folder)
    return ud.models.TransformerClassifier.from_pretrained(folder, tokenizer, 2), tokenizer


def token_features(model, tokenizer, ids):
    hidden = model.get_backbone()(model_inputs(tf.constant(ids), tokenizer.framing))
    return hidden.numpy()[np.array(ids) != tokenizer.framing.padding]


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta"])
def test_each_weight_is_in_its_place_with_no_download(architecture, tmp_path):
    """The references are what Hugging Face's own classes make of the same random weights."""
    folder, reference = getattr(tiny_models, architecture)(tmp_path), REFERENCES[architecture]
    model, tokenizer = load(folder)
    found = token_features(model, tokenizer, reference["ids"])
    support.assert_all_close(found, reference["features"], 1e-5)

    attention = model.get_layer("encoder_0").layer.self_attention
    query, key = attention.query_dense.get_weights(), attention.key_dense.get_weights()
    attention.query_dense.set_weights(key)
    attention.key_dense.set_weights(query)
    swapped = token_features(model, tokenizer, reference["ids"])
    assert support.largest_change(swapped, reference["features"]) > 0.01


@pytest.mark.parametrize(
    ("name", "padding", "start"),
    [(MINILM, 0, 101), (DISTILBERT, 0, 101), (ROBERTA, 1, 0), (XLM_ROBERTA, 1, 0)],
)
def test_the_tokenizer_gives_the_originals_ids_for_a_padded_pair(name, padding, start):
    tokenizer = hub_tokenizer(name)
    sides = [tf.constant(REFERENCES[side]) for side in ("first", "second")]
    ids = encode_texts(tokenizer, sides, 128)[0].to_tensor(tokenizer.framing.padding).numpy()
    assert ids.tolist() == REFERENCES[name]["ids"]
    assert (ids[1, 0], ids[1, -1]) == (start, padding)


@pytest.mark.parametrize(
    "name",
    [MINILM, DISTILBERT, *(pytest.param(name, marks=LARGE) for name in (ROBERTA, XLM_ROBERTA))],
)
def test_the_encoder_gives_the_originals_outputs_on_a_padded_pair(name):
    tokenizer, ids = hub_tokenizer(name), REFERENCES[name]["ids"]
    model = ud.models.TransformerClassifier.from_pretrained(name, tokenizer, 2)
    hidden = token_features(model, tokenizer, ids)
    support.assert_all_close(hidden[:, ::128], REFERENCES[name]["every_128th_feature"], 1e-4)


@pytest.fixture(scope="module")
def wordpieces():
    ours = hub_tokenizer(MINILM)
    return ours, library_tokenizer(json.loads(ours.proto))


@settings(max_examples=200)
@given(st.text(st.characters(max_codepoint=0x52F, categories=["L", "N", "P", "S", "Z", "Cc"])))
@example("ΟΔΟΣ İstanbul 한국어 東京タワー ǅ ﬁne a\u200bb\xadc\u2028d 😀 " + "x" * 101 + " ä" * 3)
def test_wordpiece_in_the_graph_equals_the_original(wordpieces, text):
    ours, theirs = wordpieces
    assert ours.tokenize([text]).to_list() == [theirs(text)]


@pytest.fixture(scope="module")
def unigrams():
    ours = hub_tokenizer(XLM_ROBERTA)
    return ours, library_tokenizer(json.loads(ours.proto))


@settings(max_examples=200)
@given(st.text(st.characters(max_codepoint=0x52F, categories=["L", "N", "P", "S", "Zs"])))
@example("ΟΔΟΣ İstanbul 한국어  東京タワー ﬁne\ta 😀 </s> <mask> <unk>")
def test_sentencepiece_in_the_graph_equals_the_original(unigrams, text):
    ours, theirs = unigrams
    assert ours.operations is not None and ours.tokenize([text]).to_list() == [theirs(text.strip())]


@pytest.mark.parametrize("make", [tiny_models.bert, tiny_models.roberta])
def test_every_weight_but_the_head_is_loaded_and_special_tokens_stay_text(make, tmp_path):
    model, tokenizer = load(make(tmp_path))
    stored = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    values = np.concatenate([value.ravel() for value in stored.values()])
    loaded = np.concatenate([weight.ravel() for weight in model.get_weights()[:-2]])
    unused = 3 + (2 * tiny_models.WIDTH if make is tiny_models.roberta else 0)
    assert np.isin(loaded, values).all() and len(set(loaded)) == len(values) - unused
    ids = tokenizer.tokenize(["a [SEP] [PAD] </s> <pad> b"]).values.numpy()
    assert not set(ids) & set(tokenizer.framing.protected_ids)


def test_an_encoder_keeps_its_own_dropouts_unless_others_are_named(tmp_path):
    own = {"hidden_dropout_prob": 0.15, "attention_probs_dropout_prob": 0.25}
    model, tokenizer = load(tiny_models.bert(tmp_path, **own))
    assert model.unidrop == ud.UniDropConfig.off().replace(residual=0.15, attention=0.25)
    model = ud.models.TransformerClassifier.from_pretrained(tmp_path, tokenizer, 2, unidrop="on")
    assert model.unidrop == ud.UniDropConfig(residual=0.15, encoder_layer=0.1, decoder_layer=0.0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "albert"}, "'albert', which is not supported"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"hidden_act": "mish"}, "mish"),
        ({"num_hidden_layers": 2}, "lacks the weight encoder.layer.1"),
        ({"intermediate_size": 16}, "the shape of"),
        ({"hidden_size": None}, "lacks hidden_size"),
    ],
)
def test_another_architecture_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        load(tiny_models.bert(tmp_path, **changes))


def test_weights_that_are_unknown_damaged_or_pickled_are_refused(tmp_path):
    path = tiny_models.bert(tmp_path) / "model.safetensors"
    extra = {"bert.encoder.adapter.weight": np.zeros(1, "f")}
    safetensors.numpy.save_file({**safetensors.numpy.load_file(path), **extra}, path)
    with pytest.raises(ValueError, match=r"encoder\.adapter\.weight"):
        load(tmp_path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path)
    path.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match="can run code"):
        load(tmp_path)
    with pytest.raises(ValueError, match="neither a folder nor a name"):
        load(tmp_path / "missing")


def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    tiny_models.bert(tmp_path)
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match=r"\.\[pretrained\]"):
        load(tmp_path)


def test_shards_load_as_one_file_does(tmp_path):
    whole = load(tiny_models.bert(tmp_path))[0].get_backbone().get_weights()
    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    places = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for shard in set(places.values()):
        own = {name: weights[name] for name in weights if places[name] == shard}
        safetensors.numpy.save_file(own, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    support.assert_all_close(load(tmp_path)[0].get_backbone().get_weights(), whole, 0)
    (tmp_path / "model-1.safetensors").unlink()
    with pytest.raises(ValueError, match=r"lists model-1\.safetensors"):
        load(tmp_path)


def test_gelu_new_is_the_tanh_form_also_after_saving_and_a_padding_id_may_be_null(tmp_path):
    model, _ = load(tiny_models.bert(tmp_path, hidden_act="gelu_new", pad_token_id=None))
    model.get_backbone().save(tmp_path / "backbone.keras")
    x = np.linspace(-3, 3, 13, dtype="float32")
    expected = x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    for each in (model, keras.saving.load_model(tmp_path / "backbone.keras")):
        activation = each.get_layer("encoder_0").layer.feed_forward.activation
        support.assert_all_close(activation(x), expected, 1e-6)


def test_a_multilingual_minilm_gives_both_sentences_type_0():
    minilm = hub_tokenizer("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    inputs = model_inputs(tf.constant([[0, 9, 2, 2, 9, 2]]), minilm.framing)
    assert inputs["type_ids"].numpy().tolist() == [[0] * 6]


def test_a_cased_model_with_only_a_vocab_txt_loads():
    assert hub_tokenizer("dslim/bert-base-NER").tokenize(["Hello"]).to_list() == [[8667]]
