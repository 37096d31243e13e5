"""Each family computes what `transformers` does. record_families.py wrote the references."""

import json
import os
from pathlib import Path

import keras
import numpy as np
import pytest
import safetensors.numpy
import support
import tensorflow as tf
import tiny_models

import keras_unidrop as ud
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts
from keras_unidrop.decoding.sentences import source_rows
from keras_unidrop.errors import InputError
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.utils import machine

pytestmark = pytest.mark.filterwarnings("ignore:You are using a softmax")

REAL = json.loads(Path(__file__).with_name("real_references.json").read_text())
LARGE = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("LARGE_MODELS"), reason="Set LARGE_MODELS=1 for 2 GB."),
]
TRANSLATORS = ["marian", "t5", "flan_t5", "mt5", "bart", "mbart", "mbart50", "m2m100", "nllb"]


def cases(tiny, key, quick=None):
    """Where a test takes seconds, only the `quick` families are in the usual run."""
    tiny = [n if n in (quick or tiny) else pytest.param(n, marks=pytest.mark.slow) for n in tiny]
    return [*tiny, *(pytest.param(name, marks=LARGE) for name in REAL if key in REAL[name])]


def find(name, folder):
    return (name, REAL[name]) if name in REAL else tiny_models.family(name, folder)


@pytest.fixture(scope="module", params=cases(TRANSLATORS, "pairs"))
def case(request, tmp_path_factory):
    source, reference = find(request.param, tmp_path_factory.mktemp("model"))
    options = {**reference["direction"], "split_sentences": False}
    return ud.Translator.from_pretrained(source, **options), reference


def assert_logits(found, pair, reference):
    wanted = np.array(pair["logits"])
    # float32 has seven digits, and some real models' logits are as large as 50.
    tolerance = 1e-4 * max(1, np.abs(wanted).max() / 20)
    support.assert_all_close(np.array(found)[:, :: reference["every"]], wanted, tolerance)


def test_ids_and_logits_with_and_without_the_cache(case):
    translator, reference = case
    tokenizer, pair = translator.tokenizer, reference["pairs"][0]
    rows = source_rows(tokenizer.tokenize(reference["sources"]), tokenizer).numpy()
    for row, each in zip(rows.tolist(), reference["pairs"], strict=True):
        assert [i for i in row if i != tokenizer.special_ids.padding] == each["source"]
    inputs = {"source": rows[:1], "target": np.array([pair["target"]])}
    assert_logits(translator.model(inputs)[0], pair, reference)

    step, own, shared = TransformerStepper(translator.model).start(rows[:1])
    found = []
    for position, token in enumerate(pair["target"][:8]):
        logits, own = step(tf.constant([[token]]), tf.constant(position), own, shared)
        found.append(logits[0, 0])
    assert_logits(found, {"logits": pair["logits"][:8]}, reference)


@pytest.mark.parametrize("case", cases(TRANSLATORS, "pairs", ["t5", "nllb"]), indirect=True)
def test_packed_rows(case):
    translator, reference = case
    pairs = list(zip(reference["sources"], reference["targets"], strict=True))
    batches = ud.data.translation_dataset(pairs, translator.tokenizer, batch_tokens=256)
    ((inputs, labels),) = batches.as_numpy_iterator()
    assert inputs["source_segments"].max() > 1
    logits, special = translator.model(inputs).numpy(), translator.tokenizer.special_ids
    for pair in reference["pairs"]:
        ((row, number),) = [
            (row, number)
            for row, segments in enumerate(inputs["source_segments"])
            for number in range(1, segments.max() + 1)
            if inputs["source"][row, segments == number].tolist() == pair["source"]
        ]
        own = inputs["target_segments"][row] == number
        assert inputs["target"][row, own].tolist() == pair["target"]
        assert_logits(logits[row, own], pair, reference)
        given = translator.tokenizer.prompt.target
        wanted = [special.padding if i == given else i for i in pair["target"][1:]]
        assert labels[row, own].tolist() == [*wanted, special.end]


@pytest.mark.parametrize("case", cases(TRANSLATORS, "pairs", ["t5"]), indirect=True)
def test_greedy_translations(case):
    translator, reference = case
    found = translator.translate(reference["sources"], beam_size=1)
    for ours, pair in zip(found, reference["pairs"], strict=True):
        assert visible(ours) == visible(pair["greedy"]) != ""


def visible(text):
    """Random models write control characters, and bytes that are no text."""
    return "".join(c for c in text if c.isprintable() and c not in " \ufffd")


@pytest.mark.parametrize("case", cases(TRANSLATORS, "pairs", ["bart"]), indirect=True)
def test_ctranslate2_scores_and_translates_alike(case, tmp_path):
    translator, reference = case
    exported = ud.load(translator.export(tmp_path, format="ctranslate2", check=False))
    sources, targets = reference["sources"], reference["targets"]
    pair = reference["pairs"][0]
    logits = translator.model({side: np.array([pair[side]]) for side in ("source", "target")})
    labels = [*pair["target"][1:], translator.tokenizer.special_ids.end]
    losses = keras.losses.sparse_categorical_crossentropy(np.array(labels), logits[0], True)
    wanted = -np.mean(losses[int(translator.tokenizer.prompt.target is not None) :])
    assert exported.score(sources[:1], targets[:1]) == pytest.approx([wanted], abs=1e-3)
    assert visible(exported.translate(sources[0], 1)) == visible(pair["greedy"])


@pytest.mark.parametrize("name", cases(["mpnet", "modernbert"], "features"))
def test_an_encoders_ids_and_features_also_in_packed_rows(name, tmp_path):
    source, reference = find(name, tmp_path)
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(source)
    model = ud.models.TransformerClassifier.from_pretrained(source, tokenizer, 2)
    rows = encode_texts(tokenizer, [*map(tf.constant, reference["texts"])], 512)[0]
    ids = rows.to_tensor(tokenizer.framing.padding).numpy()
    assert ids.tolist() == reference["ids"]
    hidden = model.get_backbone()({"token_ids": ids, "type_ids": 0 * ids}).numpy()
    found = hidden[ids != tokenizer.framing.padding][:, :: reference["every"]]
    support.assert_all_close(found, reference["features"], 1e-4)

    owners = rows.value_rowids().numpy()
    packed = {"token_ids": rows.values[None], "text_mask": [np.unique(owners)[:, None] == owners]}
    support.assert_all_close(
        model({k: np.array(v) for k, v in packed.items()})[0], model(ids), 1e-4
    )


def test_a_pruned_modernbert_keeps_each_layers_kind(tmp_path):
    source, reference = tiny_models.family("modernbert", tmp_path)
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(source)
    model = ud.models.TransformerClassifier.from_pretrained(source, tokenizer, 2, unidrop="on")
    model.get_backbone().save(tmp_path / "backbone.keras")
    backbone, ids = keras.saving.load_model(tmp_path / "backbone.keras"), np.array(reference["ids"])
    inputs = {"token_ids": ids, "type_ids": 0 * ids}
    support.assert_all_close(backbone(inputs), model.get_backbone()(inputs), 1e-6)
    pruned, hidden = model.prune(encoder_layers=[2, 3]), keras.random.normal((1, 12, 16), seed=1)
    for new, old in enumerate([2, 3]):
        blocks = pruned.get_layer(f"encoder_{new}"), model.get_layer(f"encoder_{old}")
        support.assert_all_close(*(block(hidden) for block in blocks), 1e-6)


def test_rotary_and_local_attention_decode_with_the_cache():
    further = {
        "rotary_base": 100.0,
        "local_layers": [0],
        "local_reach": 2,
        "local_rotary_base": 9.0,
    }
    model = support.small_model(architecture={**further, "sinusoids": None}, num_decoder_layers=2)
    source, target = np.array([[5, 6, 7, 8, 9, 3]]), np.array([[2, 9, 4, 7, 5, 6]])
    step, own, shared = TransformerStepper(model).start(source)
    for position, wanted in enumerate(model({"source": source, "target": target})[0]):
        logits, own = step(target[:, position, None], tf.constant(position), own, shared)
        support.assert_all_close(logits[0, 0], wanted)


@pytest.mark.parametrize(
    ("name", "direction", "message"),
    [
        ("marian", {}, "several languages. Set `target_language`.*deu, nld"),
        ("marian", {"target_language": "fra"}, "no one language 'fra'"),
        ("marian", {"target_language": "deu", "source_language": "en"}, "takes no `source_lang"),
        ("nllb", {"target_language": "deu"}, "Set `source_language`"),
        ("nllb", {"source_language": "zho", "target_language": "deu"}, "of: zho_Han., zho_Han.\\."),
        ("bart", {"target_language": "de"}, "takes no `target_language`"),
        ("t5", {"source_prefix": 3}, "must be text"),
        ("mpnet", {}, "'mpnet', which is not supported as a translator"),
    ],
)
def test_a_direction_that_is_open_or_unknown_is_refused(name, direction, message, tmp_path):
    with pytest.raises(InputError, match=message):
        ud.Translator.from_pretrained(tiny_models.family(name, tmp_path)[0], **direction)


def test_the_direction_and_the_bans_come_from_the_models_files(tmp_path):
    def prompt(source, **direction):
        return ud.data.TranslatorTokenizer.from_pretrained(source, **direction).prompt

    t5, _ = tiny_models.family("t5", tmp_path)
    tasks = {f"translation_en_to_{to}": {"prefix": f"{to}: "} for to in ("de", "ro")}
    tiny_models.edit_json(t5 / "config.json", task_specific_params=tasks)
    tiny_models.edit_json(t5 / "generation_config.json", bad_words_ids=[[9]], suppress_tokens=[11])
    with pytest.raises(InputError, match="one of 'de: ', 'ro: '"):
        prompt(t5)
    assert prompt(t5, target_language="ro") == prompt(t5, source_prefix="ro:")
    assert prompt(t5, source_prefix="").source == () != prompt(t5, target_language="de").source
    assert {9, 11} < {*prompt(t5, source_prefix="").banned}

    marian, _ = tiny_models.family("marian", tmp_path)
    assert prompt(marian, source_prefix=">>nld<< ") == prompt(marian, target_language="nld")
    nllb, reference = tiny_models.family("nllb", tmp_path)
    named = prompt(nllb, **reference["direction"])
    tiny_models.edit_json(nllb / "generation_config.json", forced_bos_token_id=named.target)
    assert prompt(nllb, source_language="eng") == named


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("marian", "vocab.json"),
        ("marian", "target.spm"),
        ("m2m100", "vocab.json"),
        ("m2m100", "special_tokens_map.json"),
        ("mbart50", "special_tokens_map.json"),
    ],
)
def test_a_missing_file_of_the_tokenizer_is_named(name, file, tmp_path):
    source, reference = tiny_models.family(name, tmp_path)
    (source / file).unlink()
    with pytest.raises(InputError, match=file):
        ud.data.TranslatorTokenizer.from_pretrained(source, **reference["direction"])


def test_the_tokenizers_files_decide_how_a_source_starts(tmp_path):
    source, _ = tiny_models.family("bart", tmp_path)
    tiny_models.edit_json(source / "tokenizer.json", post_processor=None)
    assert ud.data.TranslatorTokenizer.from_pretrained(source).prompt.source == ()
    source, reference = tiny_models.family("mbart50", tmp_path)
    tiny_models.edit_json(source / "tokenizer_config.json", additional_special_tokens=None)
    prompt = ud.data.TranslatorTokenizer.from_pretrained(source, **reference["direction"]).prompt
    assert prompt.source == (reference["pairs"][0]["source"][0],)
    tiny_models.edit_json(source / "tokenizer_config.json", tokenizer_class="BartphoTokenizer")
    with pytest.raises(InputError, match="BartphoTokenizer"):
        ud.data.TranslatorTokenizer.from_pretrained(source)


def test_t5_refuses_float16(tmp_path):
    source, _ = tiny_models.family("t5", tmp_path)
    with pytest.raises(InputError, match="mixed_bfloat16"):
        ud.models.Transformer.from_pretrained(source, dtype="mixed_float16")


def test_special_tokens_in_a_text_stay_text(case):
    tokenizer = case[0].tokenizer
    text = ["a </s> <pad> <s> <extra_id_0> >>deu<< __de__ de_DE deu_Latn"]
    never = {*tokenizer.prompt.banned, *tokenizer.special_ids} - {tokenizer.special_ids.unknown}
    for side in (tokenizer, tokenizer.target):
        assert not never & {*side.tokenize(tf.constant(text)).values.numpy()}


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_read(tmp_path, monkeypatch):
    source, _ = tiny_models.family("t5", tmp_path)
    (source / "model.safetensors").unlink()
    tiny_models.edit_json(source / "config.json", d_model=1024, d_ff=65536, num_layers=24)
    monkeypatch.setattr(machine, "total_memory", lambda: 8e9)
    with pytest.raises(InputError, match=r"too large.*1\d\.\d GB.*has 8\.0 GB"):
        ud.Translator.from_pretrained(source)


def test_a_table_that_is_stored_twice_must_be_the_same(tmp_path):
    source, _ = tiny_models.family("t5", tmp_path)
    weights = safetensors.numpy.load_file(path := source / "model.safetensors")
    safetensors.numpy.save_file({**weights, "lm_head.weight": weights["shared.weight"]}, path)
    assert ud.models.Transformer.from_pretrained(source).special_ids == (0, 0, 1)
    safetensors.numpy.save_file({**weights, "lm_head.weight": -weights["shared.weight"]}, path)
    with pytest.raises(InputError, match="different tables"):
        ud.models.Transformer.from_pretrained(source)
