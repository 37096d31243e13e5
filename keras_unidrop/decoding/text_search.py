"""Raw text in, ranked translations out: the graph that Python and the export both run."""

from typing import Any, Protocol

import tensorflow as tf

from keras_unidrop.data.tokenizer import Tokenizer, tokenize_start
from keras_unidrop.decoding.beam_search import beam_search
from keras_unidrop.tokens import END_ID

_CHUNK_SENTENCES = 64
_BREAKS = r"[\s\p{Cc}\x{2028}\x{2029}]+"


class Stepper(Protocol):
    """A model as `beam_search` needs it."""

    def start(self, source: tf.Tensor) -> tuple[Any, Any]:
        """Returns the beam state and the sentence state for padded source ids."""

    def step(self, ids: tf.Tensor, position: tf.Tensor, beams: Any, sentences: Any) -> tuple:
        """Returns the next logits and the new beam state."""


def cap(source_length: Any) -> Any:
    """Returns the most subwords that a translation of so many subwords may have."""
    return 2 * source_length + 10


def with_end(ids: tf.RaggedTensor) -> tf.Tensor:
    """Closes each row with the end id, and pads."""
    return tf.concat([ids, tf.fill([ids.nrows(), 1], END_ID)], axis=1).to_tensor()


def search_text(
    model: Stepper,
    tokenizer: Tokenizer,
    text: tf.Tensor,
    beam_size: tf.Tensor,
    length_penalty: tf.Tensor,
    max_source_length: int,
) -> dict[str, tf.Tensor]:
    """Translates a vector of strings, a chunk of similar lengths at a time.

    Returns:
        `translations` and `scores`, each `(batch, beam_size)` and best first, and `truncated`,
        `(batch,)`. A blank input gets one empty translation with a score of 0. Slots for which
        there is no further distinct text are empty, with a score of -inf.
    """
    ids, truncated = tokenize_start(tokenizer, text, max_source_length)
    lengths = tf.cast(ids.row_lengths(), tf.int32)
    order = tf.argsort(lengths, stable=True)
    order = tf.boolean_mask(order, tf.gather(lengths, order) > 0)
    blank_ids = _blank_ids(tokenizer)

    def search_chunk(start: tf.Tensor, texts: tf.Tensor, scores: tf.Tensor) -> tuple:
        rows = order[start : start + _CHUNK_SENTENCES]
        beams = beam_search(
            model.step,
            *model.start(with_end(tf.gather(ids, rows))),
            max_lengths=cap(tf.gather(lengths, rows)),
            beam_size=beam_size,
            length_penalty=length_penalty,
            blank_ids=blank_ids,
        )
        found = tokenizer.detokenize(tf.reshape(beams.ids, [-1, tf.shape(beams.ids)[2]]))
        found = tf.strings.strip(tf.strings.regex_replace(found, _BREAKS, " "))
        found, ranked = _distinct(tf.reshape(found, tf.shape(beams.scores)), beams.scores)
        return (
            start + _CHUNK_SENTENCES,
            tf.tensor_scatter_nd_update(texts, rows[:, None], found),
            tf.tensor_scatter_nd_update(scores, rows[:, None], ranked),
        )

    _, texts, scores = tf.while_loop(
        lambda start, *_: start < tf.size(order),
        search_chunk,
        (
            tf.constant(0),
            tf.fill([tf.size(text), beam_size], ""),
            tf.one_hot(tf.zeros_like(lengths), beam_size, 0.0, float("-inf")),
        ),
        shape_invariants=(tf.TensorShape([]), *[tf.TensorShape([None, None])] * 2),
        parallel_iterations=1,
    )
    return {"translations": texts, "scores": scores, "truncated": truncated}


def _blank_ids(tokenizer: Tokenizer) -> list[int]:
    """The bare word mark, and the bytes that spell white space or control characters."""
    blank = {"▁", "<0x7F>", *(f"<0x{byte:02X}>" for byte in range(0x21))}
    return [i for i, piece in enumerate(tokenizer.vocabulary) if piece in blank]


def _distinct(texts: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Keeps the best of hypotheses that spell one text with different subwords."""
    rank = tf.range(tf.shape(texts)[1])
    repeats = (texts[:, :, None] == texts[:, None, :]) & (rank[None, :] < rank[:, None])
    scores = tf.where(tf.reduce_any(repeats, -1), float("-inf"), scores)
    texts = tf.where(scores > float("-inf"), texts, "")
    order = tf.argsort(scores, direction="DESCENDING", stable=True)
    return tf.gather(texts, order, batch_dims=1), tf.gather(scores, order, batch_dims=1)
