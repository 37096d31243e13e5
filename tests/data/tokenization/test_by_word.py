import pytest
import support
import tensorflow as tf
import tiny_models
from hypothesis import example, given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.tokenization.by_word import ByWord

PARTS = [*support.SOURCES[:4], *" \t\n\xa0\u0301\u200b\x00.東😀", "  ", "GOOD", "48213", "bad"]


@pytest.fixture(scope="module")
def tokenizers(tokenizer, tmp_path_factory):
    makers = tiny_models.bert, tiny_models.roberta
    folders = (make(tmp_path_factory.mktemp("encoder")) for make in makers)
    return [tokenizer, *map(ud.data.PretrainedTokenizer.from_pretrained, folders)]


@given(st.lists(st.lists(st.sampled_from(PARTS)).map("".join), min_size=1))
@example(["a▁ b", "c"])
def test_the_ids_are_the_tokenizers_own(tokenizers, texts):
    for tokenizer in tokenizers:
        by_word = ByWord(tokenizer)
        for some in (texts[:1], texts):  # The second call finds some words known.
            found = by_word.tokenize(tf.constant(some))
            assert found.to_list() == tokenizer.tokenize(some).to_list()
