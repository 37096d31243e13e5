"""The signatures of a translator's SavedModel. docs/export.md lists their inputs and outputs."""

from typing import Any

import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer, tokenize_start
from keras_unidrop.decoding.lines import LineHandling
from keras_unidrop.decoding.sentences import NO_SCORE, as_line, before_end, with_end
from keras_unidrop.decoding.text_search import TextSearch, score_pairs, tokenize_pairs
from keras_unidrop.models import Transformer
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.storage.saved_model.writer import SAMPLE_TEXTS, Signatures

Outputs = dict[str, tf.Tensor]


def translator_signatures(
    model: Transformer, tokenizer: Tokenizer, settings: dict[str, Any], handling: LineHandling
) -> Signatures:
    """Returns them, fixed to the arguments of `TextSearch` and to a way of handling lines."""
    rows = [tf.TensorSpec([None, None], tf.int32)]
    stepper = TransformerStepper(model, tf.function(input_signature=rows, autograph=False))
    search = TextSearch(stepper, tokenizer, **settings)
    texts = [tf.TensorSpec([None], tf.string)]
    from_text = tf.function(search.from_text, input_signature=texts, autograph=False)
    limit = settings["max_source_length"]

    def tokenize(text: tf.Tensor) -> Outputs:
        ids, truncated = tokenize_start(tokenizer, text, limit)
        return {"token_ids": with_end(ids, tokenizer.special_ids), "truncated": truncated}

    def detokenize(token_ids: tf.Tensor) -> Outputs:
        return {"text": as_line(tokenizer, before_end(token_ids, tokenizer))}

    def ranked(text: tf.Tensor) -> Outputs:
        found = handling.translate(text, lambda sentences, _: from_text(sentences))
        return {**found, "scores": tf.maximum(found["scores"], NO_SCORE)}

    def translate(text: tf.Tensor) -> Outputs:
        found = n_best(text)
        return {"translation": found["translations"][:, 0], "score": found["scores"][:, 0]}

    def score(text: tf.Tensor, translation: tf.Tensor) -> Outputs:
        sides = handling.for_scoring(text, translation)
        found = score_pairs(stepper.logits, tokenizer, *tokenize_pairs(tokenizer, *sides, limit))
        divisor = tf.cast(found["length"], tf.float32) ** settings["length_penalty"]
        return {"score": found["log_probability"] / divisor, **found}

    text = tf.constant(SAMPLE_TEXTS)
    token_ids = tokenize(text)["token_ids"]
    signatures = Signatures()
    signatures.add("serving_default", translate, text=text)
    n_best = signatures.add("n_best", ranked, text=text)
    signatures.add("score", score, text=text, translation=text)
    signatures.add("ids", search.from_ids, token_ids=token_ids)
    signatures.add("tokenize", tokenize, text=text)
    signatures.add("detokenize", detokenize, token_ids=token_ids)
    return signatures
