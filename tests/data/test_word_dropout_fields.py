"""`word_dropout` in other people's pipelines."""

import types

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
import tiny_models
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data import word_dropout

CHINESE = ["我们今天在家里吃饭", "他明天去学校看书", "今天天气很好我们去公园", "她在学校里学习中文"]


def once(element, *arguments, **options):
    dataset = tf.data.Dataset.from_tensors(element)
    return next(dataset.apply(word_dropout(*arguments, seed=1, **options)).as_numpy_iterator())


@pytest.mark.parametrize("text", ["one two three four five six", "word", CHINESE[2]])
@pytest.mark.parametrize("shape", [(32,), (32, 1)])
def test_a_batch_of_sentences_keeps_every_example(text, shape):
    options = {"aligned": []} if (text, shape) == ("word", (32,)) else {}  # Or tokens and tags?
    texts, labels = once((tf.fill(shape, text), tf.range(32)), 0, 0.5, **options)
    assert texts.shape == shape and labels.tolist() == list(range(32))
    found = [each.decode() for each in texts.ravel()]
    assert all(each and set(each) <= set(text) and "  " not in each for each in found)
    assert text == "word" or np.mean(list(map(len, found))) == pytest.approx(
        len(text) / 2, rel=0.25
    )


def test_a_vector_of_strings_is_read_as_the_user_says():
    words = ["a", "b", "c"]
    assert len(once(words, 0, 0.99)) == 1
    assert len(once(words, 0, 0.99, sentences=True)) == 3
    assert len(once((words, [1, 2, 3]), 0, 0.99, sentences=False, aligned=[])[0]) == 1
    tokens, tags = once((words, ["A", "B", "C"]), 0, 0.99, aligned=1)
    assert [tag.lower() for tag in tags] == list(tokens) and len(tokens) == 1


@settings(max_examples=8)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.sampled_from([0, 1]), st.booleans())
def test_masks_segments_and_tags_move_with_the_ids(lengths, padding, is_batch):
    real = np.arange(10) < np.array(lengths)[:, None]
    ids = np.where(real, np.arange(10, 20), padding)
    inputs = {"token_ids": ids, "padding_mask": real, "segment_ids": real * (ids % 2)}
    element = (
        inputs,
        np.where(real, ids + 100, -100),
        np.eye(20, dtype="float32")[ids] * real[..., None],
    )
    if not is_batch:
        element = keras.tree.map_structure(lambda rows: rows[0], element)
    inputs, tags, one_hot = once(element, 0, 0.5, aligned=[1, 2])
    ids, real = inputs["token_ids"], inputs["padding_mask"]
    assert ids.shape == element[0]["token_ids"].shape and real[..., 0].all()
    assert np.array_equal(real, ids != padding)
    assert np.array_equal(inputs["segment_ids"], real * (ids % 2))
    assert np.array_equal(tags, np.where(real, ids + 100, -100))
    assert np.array_equal(one_hot.argmax(-1), ids * real)


TEXTS = ["Ann lives in New York", "it rains", "we met Bob , then left early today"]
WORDS = [text.split() for text in TEXTS]
TAGS = [[1, 0, 0, 2, 3], [0, 0], [0, 0, 1, 0, 0, 0, 0, 0]]
TAG_NAMES = [["OPLI"[tag] for tag in row] for row in TAGS]
IDS = [list(range(100, 100 + len(row))) for row in TAGS]
FRAMED = [[2, *row, 3] for row in IDS]
ONE_SHORT = [TAG_NAMES[0][1:], *(TAG_NAMES * 4)[1:]]
OTHER_IDS = [[200, 201, 202], [203, 204, 205, 206, 207], [208, 209, 210, 211]]
CLASSES, STARTS, ENDS = [2, 0, 1], [3, 0, 2], [4, 1, 2]

REFER_TO_TOKENS = {
    "a sentence and its tags": (TEXTS, TAGS),
    "a sentence and its tags' names": (TEXTS, TAG_NAMES),
    "a sentence and a string of tags": (TEXTS, [" ".join(row) for row in TAG_NAMES]),
    "tags of tokens finer than words": (TEXTS, [[*row, "P", "O"] for row in TAG_NAMES]),
    "tags of 0 and 1": (TEXTS, [[min(tag, 1) for tag in row] for row in TAGS]),
    "tokens and tags": (WORDS, TAGS),
    "tokens and their tags' names": {"tokens": WORDS, "ner": TAG_NAMES},
    "ids and tags": (IDS, TAGS),
    "no tags for the start and end ids": (FRAMED, TAGS),
    "0 or 1 for all but those ids": (FRAMED, [[min(tag, 1) for tag in row] for row in TAGS]),
    "names for all but those ids": (FRAMED, TAG_NAMES),
    "high numbers for all but those ids": (FRAMED, [[tag + 40 for tag in row] for row in TAGS]),
    "one row that lacks a tag": (TEXTS * 4, ONE_SHORT),
    "one string that lacks a tag": (TEXTS * 4, [" ".join(row) for row in ONE_SHORT]),
    "tags that are called the target": {"source": IDS, "target": TAGS},
    "a weight for each token": (IDS, CLASSES, [[tag / 2 for tag in row] for row in TAGS]),
    "labels": {"input_ids": IDS, "labels": [[-100, *row[1:]] for row in TAGS]},
    "a language model's labels": (IDS, [[*row[1:], 0] for row in IDS]),
    "named spans": {"input_ids": IDS, "start_positions": STARTS, "end_positions": ENDS},
    "spans in a tuple": (IDS, (STARTS, ENDS)),
    "spans in a vector": (IDS, [list(span) for span in zip(STARTS, ENDS, strict=True)]),
    "spans of characters": (TEXTS, {"from": [13, 0, 7], "to": [21, 2, 10]}),
    "masked positions": {"token_ids": IDS, "mask_positions": [[1], [0], [1]]},
}
INDEPENDENT = {
    "classes": (TEXTS, CLASSES),
    "names of classes": (TEXTS, ["very good", "bad", "very good"]),
    "scores and weights": (IDS, [0.5, 1.5, 2.0], [1.0, 2.0, 1.0]),
    "one-hot labels": (TEXTS, np.eye(3, dtype="float32")),
    "many labels of 0 and 1": (IDS, np.eye(20, dtype="int64")[[3, 17, 9]]),
    "lists of labels": (TEXTS, [["city", "person"], ["weather"], ["person"]]),
    "tokens and a class": (WORDS, CLASSES),
    "a class and a row number": {"input_ids": IDS, "labels": CLASSES, "idx": [2, 1, 3]},
    "translations": (TEXTS, ["Ann wohnt in New York", "es regnet", "wir trafen Bob und gingen"]),
    "translations as ids": (IDS, OTHER_IDS),
    "translations as more words": (WORDS, [[f"{n}-{i}" for i in range(40 + n)] for n in range(3)]),
    "a decoder's fields": ({"encoder_token_ids": IDS, "decoder_token_ids": IDS}, IDS),
}


def datasets_of(columns):
    """The examples one by one, in a padded batch, and in a ragged one."""

    def as_tensor(column):
        if isinstance(column, dict):
            return {name: as_tensor(each) for name, each in column.items()}
        if isinstance(column, tuple):
            return tuple(map(as_tensor, column))
        return tf.ragged.constant(column) if isinstance(column[0], list) else tf.constant(column)

    examples = tf.data.Dataset.from_tensor_slices(as_tensor(columns)).map(lambda *row: row)
    examples = examples.map(lambda row: row) if isinstance(columns, dict) else examples
    return examples, examples.padded_batch(3), examples.ragged_batch(3)


@pytest.mark.parametrize("name", REFER_TO_TOKENS)
def test_a_field_that_may_refer_to_the_tokens_is_refused_before_the_first_element(name):
    columns = REFER_TO_TOKENS[name]
    field = next((key for key in ("tokens", "source") if key in columns), None)
    for dataset in datasets_of(columns):
        with pytest.raises(ud.errors.InputError, match=r"may refer to them.*aligned=\[\]"):
            dataset.apply(word_dropout(fields=field))


@pytest.mark.parametrize("name", INDEPENDENT)
def test_other_fields_need_no_argument(name):
    for dataset in datasets_of(INDEPENDENT[name]):
        assert dataset.apply(word_dropout()).cardinality() == dataset.cardinality()


def test_the_advice_for_tagged_sentences_works():
    sentences = datasets_of((TEXTS, TAGS))[0].repeat(5)
    tokens = sentences.map(lambda text, tags: (tf.strings.split(text), tags))
    noisy = list(tokens.apply(word_dropout(0, 0.5, aligned=[1], seed=1)).as_numpy_iterator())
    found = [pair for words, tags in noisy for pair in zip(words, tags, strict=True)]
    assert set(found) <= set(
        zip(" ".join(TEXTS).encode().split(), np.concatenate(TAGS), strict=True)
    )
    assert 15 <= len(found) < 60


def test_a_batch_of_single_words_among_sentences_loses_no_example():
    batches = tf.data.Dataset.from_tensor_slices([*TEXTS, "yes", "no", "maybe"]).batch(3)
    assert [len(batch) for batch in batches.apply(word_dropout(0, 0.99))] == [3, 3]


def test_aligned_says_what_moves_and_with_which_padding():
    element = [[5, 6, 7]], [[1, 2, 3]]
    assert once(element, 0, 0.99, aligned={1: -1})[1][0, 1:].tolist() == [-1, -1]
    assert once(element, 0, 0.99, aligned=[])[1].tolist() == element[1]
    with pytest.raises(ValueError, match="no entry for each token"):
        once(([[5, 6, 7]], [1]), aligned=1)


def test_special_ids_come_from_the_tokenizer(tmp_path):
    ours = ud.data.PretrainedTokenizer.from_pretrained(tiny_models.roberta(tmp_path))
    vocabulary = {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "Ġa": 4}
    library = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    transformers = types.SimpleNamespace(
        all_special_ids=[0, 1, 2], pad_token_id=1, get_vocab=lambda: vocabulary
    )
    for tokenizer in (ours, library, transformers):
        assert once([[0, 9, 9, 9, 2, 1]], 0, 0.99, tokenizer=tokenizer).tolist() == [
            [0, 9, 2, 1, 1, 1]
        ]
    assert once([[0, 9, 9, 2]], 0, 0.99, padding_id=1).tolist() == [[0, 9, 2, 1]]

    words = keras.layers.TextVectorization(vocabulary=["the", "a"])
    assert np.count_nonzero(once([2, 3, 2, 3, 0], 0, 0.99, tokenizer=words)) == 1
    with pytest.raises(ValueError, match="`tokenizer` must be"):
        word_dropout(tokenizer="bert-base-uncased")


def test_it_takes_the_models_config():
    rates = ud.UniDropConfig(sequence_keep=0, token=0.99)
    assert len(once([7, 8, 9], rates)) == 1
    assert len(once([7, 8, 9], rates.replace(data_mode="blank"))) == 3
    with pytest.raises(ValueError, match="`whole_words` needs"):
        once([7, 8, 9], rates.replace(whole_words=True))


def test_whole_words_drops_the_stated_share_of_chinese():
    pytest.importorskip("tensorflow_text")
    tokenizer = ud.data.Tokenizer.train(CHINESE * 5, vocabulary_size=290)
    rates = support.NO_DROPOUT.replace(sequence_keep=0, token=0.3, whole_words=True)
    rows = tokenizer.tokenize(CHINESE * 100).to_tensor()
    kept = np.count_nonzero(once(rows, rates, tokenizer=tokenizer)) / np.count_nonzero(rows)
    assert kept == pytest.approx(0.7, abs=0.05)


def test_shapes_that_could_lose_or_misalign_examples():
    pairs = once([["a b c", "d e f"]] * 8, 0, 0.99)
    assert all(first in b"abc" and second in b"def" and second for first, second in pairs)
    words = ["私", "は", "コンピューター", "を", "使い"]
    assert {token.decode() for token in once(words, 0, 0.3)} <= set(words)
    with pytest.raises(ValueError, match="sentences=False"):
        word_dropout(aligned=1, sentences=True)
    with pytest.raises(ValueError, match="split the sentences"):
        once((["a b", "c d"], [0, 1]), aligned=1)
