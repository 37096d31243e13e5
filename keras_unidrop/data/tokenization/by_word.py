"""Tokenizing many texts at once, by looking at each different word only once."""

import itertools

import numpy as np
import tensorflow as tf

from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.data.tokenization.pretrained_tokenizer import WordPiece
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer

_WORD_START = "▁"  # SentencePiece's mark.
_MOST_WORDS = 300_000  # About 50 MB.


class ByWord:
    """Gives a tokenizer's ids, several times faster on thousands of texts. It runs eagerly.

    That works where no subword reaches across a space. Other tokenizers get the whole texts.
    """

    def __init__(self, tokenizer: AnyTokenizer) -> None:
        self.framing = tokenizer.framing
        self._tokenizer = tokenizer
        self._ids: dict[bytes, bytes] = {}  # Each word's, as the bytes of an int32 vector.
        if isinstance(tokenizer, Tokenizer):
            self._stops_at_spaces = not any(_WORD_START in p[1:] for p in tokenizer.vocabulary)
        else:
            self._stops_at_spaces = isinstance(tokenizer.operations, WordPiece)

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Returns the ids of a vector of strings."""
        if not self._stops_at_spaces:
            return self._tokenizer.tokenize(texts)
        if len(self._ids) > _MOST_WORDS:
            self._ids.clear()
        words = tf.strings.split(texts, " ")
        different, places = tf.unique(words.values)
        different = different.numpy().tolist()
        new = list(itertools.filterfalse(self._ids.__contains__, different))
        # SentencePiece drops its own mark at the end of a text, but not at the end of a word.
        if _WORD_START.encode() in b"".join(new):
            return self._tokenizer.tokenize(texts)
        if new:
            found = self._tokenizer.tokenize(tf.constant(new))
            ids, ends = found.values.numpy().astype("int32").tobytes(), 4 * found.row_splits.numpy()
            parts = (ids[start:end] for start, end in itertools.pairwise(ends.tolist()))
            self._ids.update(zip(new, parts, strict=True))
        known = list(map(self._ids.__getitem__, different))
        values = np.frombuffer(b"".join(known), "int32")
        lengths = np.fromiter(map(len, known), "int64") // 4
        by_word = tf.gather(
            tf.RaggedTensor.from_row_lengths(values, lengths, validate=False), places
        )
        splits = tf.gather(by_word.row_splits, words.row_splits)
        return tf.RaggedTensor.from_row_splits(by_word.values, splits, validate=False)
