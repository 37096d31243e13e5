"""What a model's files say about its tokenizer is followed, or refused."""

import json

import pytest
import tensorflow as tf
import tiny_models

import keras_unidrop as ud
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts, model_inputs
from keras_unidrop.storage import run_folder

from_pretrained = ud.data.PretrainedTokenizer.from_pretrained


def write(path, **content):
    stored = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(stored | content))


def template(text):
    parts = [part.split(":") for part in text.split()]
    pair = [
        {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": int(type_id)}}
        for name, type_id in parts
    ]
    return {"type": "TemplateProcessing", "pair": pair}


@pytest.fixture
def folder(tmp_path):
    """A BERT with both a vocab.txt and a tokenizer.json."""
    from_pretrained(tiny_models.bert(tmp_path)).save(tmp_path / "tokenizer.json")
    return tmp_path


@pytest.mark.parametrize("file", ["tokenizer_config.json", "config.json"])
def test_a_class_that_does_work_of_its_own_is_refused(folder, file):
    write(folder / file, tokenizer_class="DistilBertTokenizerFast")
    assert from_pretrained(folder).tokenize(["good"]).to_list() == [[4]]
    write(folder / file, tokenizer_class="BertJapaneseTokenizer")
    with pytest.raises(ValueError, match="BertJapaneseTokenizer, which is not supported"):
        from_pretrained(folder)


@pytest.mark.parametrize(
    ("in_json", "settings", "lowers"),
    [
        (True, {"do_lower_case": False}, False),
        (False, {"do_lower_case": True}, True),
        (False, {}, False),
        (False, {"do_lower_case": True, "tokenizer_class": "PreTrainedTokenizerFast"}, False),
        (None, {"do_lower_case": False}, False),
        (None, {}, True),
    ],
)
def test_do_lower_case_overrules_berts_tokenizer_json(folder, in_json, settings, lowers):
    path = folder / "tokenizer.json"
    write(path, normalizer=json.loads(path.read_text())["normalizer"] | {"lowercase": in_json})
    if in_json is None:
        path.unlink()
    write(folder / "tokenizer_config.json", **settings)
    from_pretrained(folder).save(folder / "saved.json")
    saved = ud.data.PretrainedTokenizer.load(folder / "saved.json")
    assert saved.tokenize(["Good"]).to_list() == [[4 if lowers else 1]]


def test_a_vocabulary_with_capitals_must_say_whether_it_is_cased(tmp_path):
    path = tiny_models.bert(tmp_path) / "vocab.txt"
    path.write_text(path.read_text().replace("good", "Good"))
    with pytest.raises(ValueError, match=r"has capitals.*do_lower_case"):
        from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("processor", "ids", "types"),
    [
        (None, [2, 4, 3, 5, 3], [0, 0, 0, 1, 1]),
        (template("[CLS]:0 A:0 [SEP]:0 B:1 [SEP]:1"), [2, 4, 3, 5, 3], [0, 0, 0, 1, 1]),
        (template("[CLS]:0 A:0 [SEP]:0 [SEP]:0 B:0 [SEP]:0"), [2, 4, 3, 3, 5, 3], [0] * 6),
        (
            {"type": "RobertaProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
            [2, 4, 3, 3, 5, 3],
            [0] * 6,
        ),
    ],
)
def test_a_pair_follows_the_template(folder, processor, ids, types):
    for each in (processor, {"type": "Sequence", "processors": [processor or {}]}):
        write(folder / "tokenizer.json", post_processor=each)
        tokenizer = from_pretrained(folder)
        rows, _ = encode_texts(tokenizer, [tf.constant(["good"]), tf.constant(["bad"])], 16)
        inputs = model_inputs(rows.to_tensor(), tokenizer.framing)
        assert [inputs[name][0].numpy().tolist() for name in inputs] == [ids, types]


def test_another_template_is_refused(folder):
    write(folder / "tokenizer.json", post_processor=template("A:0 [SEP]:0 B:1 [SEP]:1 [CLS]:2"))
    with pytest.raises(ValueError, match=r"tokenizer\.json: .* \[CLS\]:2, is not supported"):
        from_pretrained(folder)


@pytest.mark.parametrize(("version", "second_type"), [(3, 1), (run_folder.FORMAT_VERSION, 0)])
def test_a_stored_run_keeps_the_types_that_it_was_trained_with(tmp_path, version, second_type):
    processor = {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]}
    processor |= {"trim_offsets": True, "add_prefix_space": False}
    write(tiny_models.roberta(tmp_path) / "tokenizer.json", post_processor=processor)
    header = {"kind": "classifier", "tokenizer": "tokenizer.json", "settings": {"pairs": True}}
    write(tmp_path / "run.json", format_version=version, **header)
    tokenizer = run_folder.open_tokenizer(tmp_path)
    assert tokenizer.framing == (1, 0, 2, 2, second_type, ())
    tokenizer.save(tmp_path / "again.json")
    assert type(tokenizer).load(tmp_path / "again.json").framing == tokenizer.framing
