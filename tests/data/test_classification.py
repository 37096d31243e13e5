import collections

import numpy as np
import pytest
import support
import tensorflow as tf
import tiny_models
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.batching import packing
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts

NAMES = ud.data.label_names(support.examples())


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    folder = tiny_models.roberta(tmp_path_factory.mktemp("roberta"))
    return ud.data.PretrainedTokenizer.from_pretrained(folder)


def rows_of(dataset, padding):
    return [
        (tuple(ids[ids != padding]), label)
        for inputs, labels in dataset.as_numpy_iterator()
        for ids, label in zip(inputs["token_ids"], labels, strict=True)
        if (ids != padding).any()
    ]


def test_each_example_comes_once_in_a_pass_and_seeking_gives_the_rest(roberta):
    dataset = ud.data.classification_dataset(support.examples(), roberta, NAMES, batch_size=4)
    expected = collections.Counter(
        ((0, *roberta.tokenize([text])[0].numpy(), 2), NAMES.index(label))
        for text, label in support.REVIEWS
    )
    first, second = rows_of(dataset, 1), rows_of(dataset, 1)
    assert first != second
    assert collections.Counter(first) == collections.Counter(second) == expected
    rest = rows_of(dataset.seek(1, 2), 1)
    assert rest and rest == second[-len(rest) :]


def test_word_dropout_leaves_the_special_ids_the_scores_and_a_word_in_each_sentence(roberta):
    examples = support.examples([(("good bad odd", "odd bad good"), 0.25)] * 40)
    rates = ud.UniDropConfig(sequence_keep=0.0, token=0.99)
    dataset = ud.data.classification_dataset(examples, roberta, None, unidrop=rates, batch_size=40)
    inputs, scores = next(dataset.as_numpy_iterator())
    assert scores.tolist() == [0.25] * 40
    shortest = (inputs["token_ids"] != 1).sum(1) == 6
    assert shortest.mean() > 0.8
    assert (inputs["token_ids"][shortest][:, [0, 2, 3, 5, 6]] == [0, 2, 2, 2, 1]).all()
    assert (inputs["type_ids"][shortest][:, :7] == [0, 0, 0, 1, 1, 1, 0]).all()


@given(st.integers(0, 12), st.integers(0, 12))
def test_a_long_pair_is_cut_from_its_longer_side(tokenizer, first, second):
    piece = next(piece for piece in tokenizer.vocabulary if piece[0] == "▁" and len(piece) > 1)
    word, text = tokenizer.vocabulary.index(piece), f"{piece[1:]} "
    rows, cut = encode_texts(tokenizer, [tf.constant([text * n]) for n in (first, second)], 11)
    assert bool(cut[0]) == (first + second > 8)
    while first + second > 8:
        first, second = (first - 1, second) if first > second else (first, second - 1)
    assert rows.to_list() == [[2, *[word] * first, 3, *[word] * second, 3]]


def test_there_are_at_most_three_shapes_and_one_for_little_data():
    lengths = np.random.default_rng(1).lognormal(3, 0.6, 20_000).astype(int).clip(2, 128)
    widths = packing.bucket_widths(lengths, 32)
    assert len(widths) == 3 and widths[-1] == 128
    assert lengths.sum() / np.take(widths, np.searchsorted(widths, lengths)).sum() > 0.55
    assert len(packing.bucket_widths(lengths[:60], 32)) == 1


@pytest.mark.parametrize(
    ("label", "message"), [("-1", "GLUE's hidden"), ("new", "not seen.*'new'")]
)
def test_an_unknown_label_is_refused(tokenizer, label, message):
    with pytest.raises(ValueError, match=message):
        ud.data.classification_dataset(support.examples([("a", label)]), tokenizer, NAMES)
