"""Gives a trained classifier its linear model of n-grams, from labelled text."""

import logging
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.data import Tokenizer
from keras_unidrop.data.examples import as_weighted, is_multi_label
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts, model_inputs
from keras_unidrop.errors import InputError
from keras_unidrop.models import TransformerClassifier

logger = logging.getLogger(__name__)

# These bound the time and the memory. The SVM makes its passes once for each class.
_MOST_EXAMPLES, _MOST_VALIDATION_EXAMPLES = 100_000, 10_000
_MOST_CHARACTERS, _MOST_CHARACTERS_TIMES_CLASSES = 10**7, 4 * 10**8
_CHUNK_TEXTS = 64


def ngram_blends(
    model: TransformerClassifier,
    tokenizer: Tokenizer,
    max_length: int,
    train: Any,
    valid: Any,
    learn_validation: bool,
) -> Iterator[TransformerClassifier]:
    """Yields an uncompiled copy of the model with a fitted `NgramScores`.

    With `learn_validation`, it yields the copy again once that has learnt `valid` too.
    """
    from keras_unidrop.models import ngram_fitting  # scikit-learn is slow to import.

    labels = model.labels or []
    most_characters = min(_MOST_CHARACTERS, _MOST_CHARACTERS_TIMES_CLASSES // len(labels))

    def texts(examples: Any, most: int) -> ngram_fitting.Texts:
        rows, weights = as_weighted(examples)
        if is_multi_label(rows) != model.multi_label:
            raise InputError("Only one of the model and the examples is multi-label.")
        chosen = np.random.default_rng(0).permutation(len(rows))[:most]
        characters = np.cumsum([min(sum(map(len, rows[i][0])), 8 * max_length) for i in chosen])
        chosen = chosen[characters <= most_characters]
        sides = [tf.constant(side) for side in zip(*(rows[i][0] for i in chosen), strict=True)]
        ids = encode_texts(tokenizer, sides, max_length)[0]
        return ngram_fitting.Texts(
            np.split(ids.values.numpy(), ids.row_splits[1:-1]),
            encode_labels([rows[i][1] for i in chosen], labels),
            np.ones(len(chosen)) if weights is None else weights[chosen],
        )

    train, valid = texts(train, _MOST_EXAMPLES), texts(valid, _MOST_VALIDATION_EXAMPLES)
    buckets, config = ngram_fitting.buckets_for(len(labels)), model.get_config()
    kept = {"pretrained": config["pretrained"], "dtype": "float32"}
    blend = TransformerClassifier.from_classifier(model, ngram_buckets=buckets, **kept)
    logits = _logits(blend, tokenizer, valid.ids)  # The new table is empty, and adds nothing yet.
    spare_ids = [""] * (model.vocabulary_size - tokenizer.vocabulary_size)
    vocabulary = [*tokenizer.vocabulary, *spare_ids]
    logger.info("Fitting a linear model of the n-grams of %d examples.", len(train.ids))
    fits = ngram_fitting.fit_ngram_scores(
        train, valid, logits, vocabulary, buckets, learn_validation
    )
    for weights in fits:
        blend.get_layer("ngrams").set_weights(weights)
        yield blend


def _logits(model: keras.Model, tokenizer: Tokenizer, ids: list[np.ndarray]) -> np.ndarray:
    forward = tf.function(
        lambda rows: model(model_inputs(rows, tokenizer.framing)),
        input_signature=[tf.TensorSpec([None, None], tf.int32)],
        autograph=False,
    )
    chunks = (ids[start : start + _CHUNK_TEXTS] for start in range(0, len(ids), _CHUNK_TEXTS))
    padded = (keras.utils.pad_sequences(chunk, padding="post") for chunk in chunks)
    return np.concatenate([forward(rows) for rows in padded])
