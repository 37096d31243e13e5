"""A corpus as a translator that copies learns it: with placeholders, and with more examples."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from keras_unidrop.data.lexicon import learn_lexicon
from keras_unidrop.data.pair_chunks import Chunk, as_tensors, chunks_of, from_chunks
from keras_unidrop.data.text.conventions import Conventions
from keras_unidrop.data.text.patterns import tidy
from keras_unidrop.data.text.placeholders import TURNS, Placeholders
from keras_unidrop.data.text.sentence_ends import split_sentences
from keras_unidrop.data.variants import make_variants
from keras_unidrop.errors import InputError
from keras_unidrop.utils.machine import map_on_threads

Tensors = Sequence[tf.Tensor]

_CHUNK_PAIRS = 4096
_LEXICON_CHUNKS = 12
_CHUNKS_AHEAD = 8  # The threads have work while their reader tokenizes several at once.
_TEXT, _NUMBERS = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)


def with_placeholders(
    pairs: tf.data.Dataset, placeholders: Placeholders, add_examples: bool
) -> tf.data.Dataset:
    """Hides the pairs' literals, and may add their single sentences and variants.

    The result depends on the text alone.
    """

    # Only graphs run on other threads. Python code there would make the reader of these chunks
    # wait for the interpreter's lock after each of its own TensorFlow operations.
    def on_threads(graph: Callable, inputs: Iterable[Tensors]) -> Iterator[Tensors]:
        return map_on_threads(lambda each: graph(*each), inputs, ahead=_CHUNKS_AHEAD)

    def read() -> Iterator[Chunk]:
        chunks = on_threads(_tidied, map(as_tensors, chunks_of(pairs, _CHUNK_PAIRS)))
        first = list(itertools.islice(chunks, _LEXICON_CHUNKS if add_examples else 0))
        sources, targets = ([text.decode() for c in first for text in c[i].numpy()] for i in (0, 1))
        if add_examples:
            _check_direction(placeholders.conventions, Conventions.learn(sources, targets))
        lexicon = learn_lexicon(zip(sources, targets, strict=True))

        def extended(seed: int, tidied: Tensors) -> Tensors:
            sides, sentences = tidied[:2], tidied[2:]
            generator, order = np.random.default_rng(seed), np.arange(len(sides[0]))
            if add_examples:
                variants = make_variants(*_as_lists(*sides), lexicon, seed)
                parts = zip(
                    sides, sentences, np.array(variants, object).reshape(-1, 2).T, strict=True
                )
                sides = [tf.concat([a, b, tf.constant(c, tf.string)], 0) for a, b, c in parts]
                order = generator.permutation(len(sides[0]))
            # Half of the pairs start with the first placeholder, as a translation does.
            turns = generator.integers(-TURNS // 2, TURNS, len(order), "int32").clip(0)
            return *sides, tf.constant(turns * add_examples), tf.constant(order, tf.int32)

        inputs = itertools.starmap(extended, enumerate(itertools.chain(first, chunks)))
        return itertools.starmap(_as_lists, on_threads(_hiding(placeholders), inputs))

    return from_chunks(read)


def _as_lists(sources: tf.Tensor, targets: tf.Tensor) -> Chunk:
    return sources.numpy().tolist(), targets.numpy().tolist()


def _check_direction(own: Conventions, found: Conventions) -> None:
    """Raises if the pairs would be copied or converted by another language's conventions."""
    formats = own.source_numbers, own.target_numbers
    is_swapped = not own.numbers_are_named and formats[0] != formats[1] and None not in formats
    is_swapped &= formats == (found.target_numbers, found.source_numbers)
    if is_swapped or (found.source_letters and not {*found.source_letters} & {*own.source_letters}):
        raise InputError(
            "The tokenizer learnt what to copy from pairs of other languages, or of the other "
            "direction. Use `tokenizer.adapted_to(pairs)` for this dataset and for its translator."
        )


@functools.lru_cache(8)
def _hiding(placeholders: Placeholders) -> Callable:
    @tf.function(input_signature=[_TEXT, _TEXT, _NUMBERS, _NUMBERS], autograph=False)
    def hide(sources: tf.Tensor, targets: tf.Tensor, turns: tf.Tensor, order: tf.Tensor) -> Tensors:
        hidden = placeholders.hide_in_pairs(sources, targets, turns)
        return [tf.gather(side, order) for side in hidden]

    return hide


@tf.function(input_signature=[_TEXT, _TEXT], autograph=False)
def _tidied(sources: tf.Tensor, targets: tf.Tensor) -> Tensors:
    """Returns both sides, and then both sides of their `_single_sentences`."""
    sides = tidy(sources), tidy(targets)
    return *sides, *_single_sentences(*sides)


def _single_sentences(sources: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
    """Returns the sentences of those pairs whose two sides have several, and equally many."""
    sides = split_sentences(sources), split_sentences(targets)
    counts = [tf.math.bincount(rows, minlength=tf.size(sources)) for _, rows in sides]
    is_split = (counts[0] == counts[1]) & (counts[0] > 1)
    return [sentences[tf.gather(is_split, rows)] for sentences, rows in sides]
