"""What a sample of a corpus shows about the way that its translator should treat text."""

import numpy as np
import tensorflow as tf

from keras_unidrop.data.pair_chunks import chunks_of
from keras_unidrop.data.tokenization import placeholders
from keras_unidrop.data.tokenization.sentence_ends import split_sentences, tidy
from keras_unidrop.decoding.lines import has_no_words, is_in_capitals
from keras_unidrop.evaluation.translation import tokenizer_for

_SAMPLE_PAIRS = 5000
_SAMPLE_BYTES = 4096  # Of each side.
_MOST_PARAGRAPHS = 0.2
_MOST_REWRITTEN = 0.1
_FEWEST_TO_JUDGE = 20


def sample_of(pairs: tf.data.Dataset) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns tidy sources and targets from all over the corpus, which may be sorted."""
    generator, draws = np.random.default_rng(0), np.zeros(0)
    kept = np.zeros((2, 0), object)
    for sides in chunks_of(pairs, 4096):
        draws = np.concatenate([draws, generator.random(len(sides[0]))])
        lowest = np.argsort(draws)[:_SAMPLE_PAIRS]
        draws, kept = draws[lowest], np.concatenate([kept, np.array(sides, object)], 1)[:, lowest]
    return tuple(tidy(tf.strings.substr(tf.constant(s, tf.string), 0, _SAMPLE_BYTES)) for s in kept)


def has_single_sentences(sources: tf.Tensor, targets: tf.Tensor) -> bool:
    """Whether so few sources have several sentences that a model will not learn such lines."""
    sentences = np.bincount(split_sentences(sources)[1])
    return bool(np.sum(sentences > 1) <= _MOST_PARAGRAPHS * len(sources))


def copies(sources: tf.Tensor, targets: tf.Tensor) -> bool:
    """Whether the targets keep what a translator with `copy` would keep.

    They do not where the task is, say, to spell out numbers or to restore small letters.
    """
    rewritten = has_no_words(sources) & (sources != targets) & (sources != "")
    rewritten |= is_in_capitals(sources) & ~is_in_capitals(targets)
    if np.sum(rewritten) > _MOST_REWRITTEN * len(sources):
        return False
    # Digits alone count, as a language may write "1.000" where the other writes "1,000".
    sources, targets = (tf.strings.regex_replace(s, "[.,]", "") for s in (sources, targets))
    found, kept = (
        np.sum(tf.strings.regex_full_match(side, f".*[{placeholders.NUMBER_PLACEHOLDERS}].*"))
        for side in placeholders.hide_in_pairs(sources, targets)
    )
    return bool(found < _FEWEST_TO_JUDGE or kept >= found / 3)


def bleu_tokenizer(sources: tf.Tensor, targets: tf.Tensor) -> str:
    """Returns the tokenizer of BLEU that suits the targets."""
    return tokenizer_for(map(bytes.decode, targets.numpy()))
