import numpy as np
import pytest
import support
import tensorflow as tf
import tiny_models
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.subword_dropout import SubwordSplitter

RATES = support.NO_DROPOUT.replace(subword=0.3)


def texts_of(tokenizer, rows):
    """Returns the sentences in packed rows."""
    ids = [int(i) for i in np.ravel(rows) if i]
    ends = [0, *(place + 1 for place, i in enumerate(ids) if i == 3)]
    sentences = [ids[a:b] for a, b in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
    return [text.decode() for text in tokenizer.detokenize(sentences).numpy()]


@given(st.lists(st.sampled_from([*support.SOURCES, "<s> 東京 <0x41>"]), min_size=1), st.integers(0))
def test_the_text_stays_the_same_however_full_the_rows_are(tokenizer, texts, seed):
    rows = tokenizer.tokenize(texts).to_tensor()
    split = SubwordSplitter(tokenizer.vocabulary, 0, 0.9).split_rows(rows, [seed % 2**31, 0])
    assert tokenizer.detokenize(split).numpy().tolist() == [text.encode() for text in texts]


def test_the_stated_share_of_subwords_is_split(tokenizer):
    whole = tokenizer.vocabulary.index("▁THE")
    rows = tf.pad(tf.fill([400, 10], whole), [[0, 0], [0, 10]])
    split = SubwordSplitter(tokenizer.vocabulary, 0, 0.2).split_rows(rows, [1, 2])
    assert np.count_nonzero(split == whole) / 4000 == pytest.approx(0.8, abs=0.02)


def test_pairs_stay_aligned_and_each_epoch_has_new_splits_that_seeking_repeats(tokenizer):
    data = ud.data.translation_dataset(
        support.pairs(), tokenizer, unidrop=RATES, batch_tokens=4096, shuffle=False
    )
    (first,), (second,) = (list(data.as_numpy_iterator()) for _ in range(2))
    for inputs, labels in (first, second):
        found = zip(texts_of(tokenizer, inputs["source"]), texts_of(tokenizer, labels), strict=True)
        assert sorted(found) == sorted(support.PAIRS)
        assert np.array_equal(inputs["target_segments"] > 0, labels > 0)
    assert not np.array_equal(first[1], second[1])
    assert np.array_equal(next(iter(data.seek(1)))[1], second[1])


def test_a_classifiers_texts_are_split_too(tokenizer):
    examples = support.examples([(text, str(len(text) % 2)) for text in support.SOURCES])
    clean, noisy = (
        next(iter(ud.data.classification_dataset(examples, tokenizer, ["0", "1"], unidrop=rates)))
        for rates in (None, RATES)
    )
    clean, noisy = clean[0]["token_ids"], noisy[0]["token_ids"]
    assert np.count_nonzero(noisy) > np.count_nonzero(clean)
    assert texts_of(tokenizer, noisy) == texts_of(tokenizer, clean)


def test_it_is_never_silently_missing(tokenizer, tmp_path, eager, recwarn):
    model = support.small_model(tokenizer.vocabulary_size, RATES.replace(token=0.2))
    model.compile()
    for rates, warnings in ((model.unidrop, 0), (model.unidrop.replace(subword=0), 1)):
        model.fit(ud.data.translation_dataset(support.pairs(), tokenizer, unidrop=rates), verbose=0)
        assert sum("subword dropout" in str(each.message) for each in recwarn) == warnings
    pretrained = ud.data.PretrainedTokenizer.from_pretrained(tiny_models.bert(tmp_path))
    labels = ud.data.label_names(support.examples())
    with pytest.raises(ValueError, match="set `subword` to 0"):
        ud.data.classification_dataset(support.examples(), pretrained, labels, unidrop=RATES)
