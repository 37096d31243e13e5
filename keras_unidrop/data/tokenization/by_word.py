"""Tokenizing many texts at once, by looking at each different word only once."""

import tensorflow as tf

from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer

_WORD_START = "▁"  # SentencePiece's mark.


class ByWord:
    """Gives a tokenizer's ids, several times faster on thousands of texts. It runs eagerly.

    That works where no subword reaches across a space. Other tokenizers get the whole texts.
    """

    def __init__(self, tokenizer: AnyTokenizer) -> None:
        self.framing = tokenizer.framing
        self._tokenizer = tokenizer
        if isinstance(tokenizer, Tokenizer):
            self._stops_at_spaces = not any(_WORD_START in p[1:] for p in tokenizer.vocabulary)
        else:
            self._stops_at_spaces = tokenizer.operations is not None  # It is WordPiece.

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Returns the ids of a vector of strings."""
        if not self._stops_at_spaces:
            return self._tokenizer.tokenize(texts)
        words = tf.strings.split(texts, " ")
        different, places = tf.unique(words.values)
        # SentencePiece drops its own mark at the end of a text, but not at the end of a word.
        if _WORD_START.encode() in b"".join(different.numpy()):
            return self._tokenizer.tokenize(texts)
        return words.with_values(tf.gather(self._tokenizer.tokenize(different), places)).merge_dims(
            1, 2
        )
