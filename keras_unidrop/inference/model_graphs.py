"""Searching, sampling and scoring with a `Transformer` in memory, each traced at its first use."""

import functools
from typing import Any

import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.decoding.sampling import Sampling
from keras_unidrop.decoding.text_search import TextSearch, score_pairs, tokenize_pairs
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.models.transformer import Transformer

_TEXT = tf.TensorSpec([None], tf.string)
_INTEGER, _NUMBER = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)
_SEEDS = tf.TensorSpec([None, 2], tf.int64)


class ModelGraphs:
    """They take single sentences, and follow the model's weights as those train."""

    def __init__(
        self,
        model: Transformer,
        tokenizer: Tokenizer,
        max_source_length: int,
        max_output_length: int | None,
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self._max_source_length = max_source_length
        self._max_output_length = max_output_length
        traced = functools.partial(tf.function, autograph=False)
        self.search = traced(self._search, input_signature=[_TEXT, _INTEGER, _NUMBER])
        self.sample = traced(
            self._sample, input_signature=[_TEXT, _SEEDS, _NUMBER, _INTEGER, _NUMBER]
        )
        self.score = traced(self._score, input_signature=[_TEXT, _TEXT])

    def _text_search(self, beam_size: Any = 1, length_penalty: Any = 1.0) -> TextSearch:
        return TextSearch(
            TransformerStepper(self.model),
            self.tokenizer,
            beam_size=beam_size,
            length_penalty=length_penalty,
            max_source_length=self._max_source_length,
            max_output_length=self._max_output_length,
        )

    def _search(self, text: tf.Tensor, beam_size: Any, length_penalty: Any) -> dict[str, Any]:
        return self._text_search(beam_size, length_penalty).from_text(text)

    def _sample(self, text: tf.Tensor, seeds: tf.Tensor, *how: tf.Tensor) -> dict[str, Any]:
        return self._text_search().sample(text, seeds, Sampling(*how))

    def _score(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        pairs = tokenize_pairs(self.tokenizer, text, translation, self._max_source_length)
        return score_pairs(TransformerStepper(self.model).logits, self.tokenizer, *pairs)
