"""BERT's tokenizer in graph operations that TF Serving links."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from keras_unidrop.utils.text_operations import tensorflow_text

_INVISIBLE = r"[\x{0}-\x{8}\x{b}\x{c}\x{e}-\x{1f}\x{7f}-\x{9f}\x{fffd}\p{Cf}\p{Co}]"
_SPACE = r"[\s\p{Z}]"
_IDEOGRAPH = (
    r"([\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2a6df}"
    r"\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}])"
)
_PUNCTUATION = r"([[:punct:]\p{P}])"


def is_wordpiece(spec: Mapping[str, Any]) -> bool:
    """Whether `WordPiece` does all that a `tokenizer.json` asks for."""
    kinds = [(spec.get(part) or {}).get("type") for part in ("normalizer", "pre_tokenizer")]
    has_own_words = not all(token["special"] for token in spec.get("added_tokens", ()))
    is_bert = kinds == ["BertNormalizer", "BertPreTokenizer"] and spec["normalizer"]["clean_text"]
    return is_bert and "max_input_chars_per_word" in spec["model"] and not has_own_words


class WordPiece(tf.Module):
    """Cleans text, splits it at spaces and punctuation, and spells each word in subwords."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__()
        rules, model = spec["normalizer"], spec["model"]
        self._lower = rules["lowercase"]
        self._plain = self._lower if rules["strip_accents"] is None else rules["strip_accents"]
        self._split_ideographs = rules["handle_chinese_chars"]
        self._longest_word = model["max_input_chars_per_word"]
        self._unknown = model["unk_token"]
        vocabulary = model["vocab"]
        entries = tf.lookup.KeyValueTensorInitializer(
            list(vocabulary), list(vocabulary.values()), tf.string, tf.int64
        )
        self.table = tf.lookup.StaticHashTable(entries, -1)
        self._subwords = tensorflow_text().WordpieceTokenizer(
            self.table,
            model["continuing_subword_prefix"],
            max_bytes_per_word=4 * self._longest_word,
            unknown_token=self._unknown,
        )

    def tokenize(self, text: tf.Tensor) -> tf.RaggedTensor:
        """Returns the ids of a vector of strings."""
        replace = tf.strings.regex_replace
        text = replace(tf.strings.unicode_transcode(text, "UTF-8", "UTF-8"), _INVISIBLE, "")
        if self._split_ideographs:
            text = replace(text, _IDEOGRAPH, r" \1 ")
        if self._plain:
            text = replace(tensorflow_text().normalize_utf8(text, "NFD"), r"\p{Mn}", "")
        if self._lower:  # The original lowers letter by letter, so a final Σ does not become ς.
            text = tf.strings.lower(replace(text, "Σ", "σ"), "utf-8")
        words = tf.strings.split(replace(replace(text, _PUNCTUATION, r" \1 "), _SPACE, " "))
        fits = tf.strings.length(words.values, "UTF8_CHAR") <= self._longest_word
        words = words.with_values(tf.where(fits, words.values, self._unknown))
        return tf.cast(self._subwords.tokenize(words).merge_dims(1, 2), tf.int32)
