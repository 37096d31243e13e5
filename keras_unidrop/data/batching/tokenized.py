"""One pass over sentence pairs that tokenizes them, measures them and parks them on disk."""

import hashlib
from collections.abc import Iterator
from typing import IO

import numpy as np
import tensorflow as tf

from keras_unidrop.data.batching.packing import Side
from keras_unidrop.data.pair_chunks import as_tensors, chunks_of
from keras_unidrop.data.tokenization.by_word import ByWord
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.errors import InputError

# Checkpoints store what depends on the first of these, and on the product of the others.
_HASHED_PAIRS = 256
_READ_PAIRS, _CHUNK_READS = 4096, 2


def check_pairs(pairs: tf.data.Dataset) -> None:
    """Raises unless `pairs` is a finite dataset of `(source, target)` strings."""
    spec = getattr(pairs, "element_spec", None)
    if spec != (tf.TensorSpec((), tf.string),) * 2:
        raise InputError(
            "`pairs` must be an unbatched tf.data.Dataset of (source, target) strings, such as "
            f"`read_parallel` returns. Received: {spec or type(pairs).__name__}"
        )
    if pairs.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("`pairs` repeats without end. Pass the dataset before `repeat`.")


def digest(pairs: tf.data.Dataset) -> str:
    """Returns a hash of the pairs' text and order."""
    state = hashlib.sha256()
    for sources, targets in chunks_of(pairs, _HASHED_PAIRS):
        state.update(b"\0".join(sources) + b"\1" + b"\0".join(targets) + b"\1")
    return state.hexdigest()


class TokenizedPairs:
    """The pairs as ids, each side closed by the end id, in a scratch file.

    Attributes:
        counts: `counts[s, t]` pairs have these two lengths, end ids included.
        blank: How many pairs were left out for a blank side.
        overlong: How many were left out for a side of more than `max_length` ids.
    """

    def __init__(
        self, pairs: tf.data.Dataset, tokenizer: Tokenizer, max_length: int, scratch: IO[bytes]
    ) -> None:
        self.counts = np.zeros((max_length + 1, max_length + 1), np.int64)
        self.blank = self.overlong = self._reads = 0
        self._scratch = scratch
        by_word = ByWord(tokenizer)

        def encode(text: tf.Tensor) -> Side:
            ids = by_word.tokenize(text)
            lengths = ids.row_lengths().numpy()
            starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
            kept = ids.values.numpy()[np.arange(len(starts)) - starts < max_length]
            lengths = np.minimum(lengths, max_length)
            closed = np.insert(kept, np.cumsum(lengths), tokenizer.special_ids.end)
            return Side(closed, lengths + 1)

        for chunk in chunks_of(pairs, _READ_PAIRS):
            source, target = map(encode, as_tensors(chunk))
            self._add(source, target, max_length)

    def _add(self, source: Side, target: Side, max_length: int) -> None:
        blank = np.minimum(source.lengths, target.lengths) == 1
        overlong = ~blank & (np.maximum(source.lengths, target.lengths) > max_length)
        self.blank += int(blank.sum())
        self.overlong += int(overlong.sum())
        source, target = source.select(~blank & ~overlong), target.select(~blank & ~overlong)
        np.add.at(self.counts, (source.lengths, target.lengths), 1)
        for array in (*source, *target):
            np.save(self._scratch, array)
        self._reads += 1

    def chunks(self) -> Iterator[tuple[Side, Side]]:
        """Yields the pairs in order, some thousands at a time."""
        self._scratch.seek(0)
        for start in range(0, self._reads, _CHUNK_READS):
            count = min(_CHUNK_READS, self._reads - start)
            reads = [[np.load(self._scratch) for _ in range(4)] for _ in range(count)]
            arrays = [np.concatenate(parts) for parts in zip(*reads, strict=True)]
            yield Side(*arrays[:2]), Side(*arrays[2:])
