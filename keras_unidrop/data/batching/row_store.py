"""From sentence pairs to finished rows in small files, which an epoch can read in any order."""

import dataclasses
import hashlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import tensorflow as tf

from keras_unidrop.data.batching import packing
from keras_unidrop.data.batching.packing import Shape, Side
from keras_unidrop.data.pair_chunks import as_tensors, chunks_of
from keras_unidrop.data.tokenization.by_word import ByWord
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.errors import InputError

DEFAULT_MAX_LENGTH = 256

# Attention costs the square of the row's length, so without an explicit limit the rarest long
# pairs do not get to set it.
_ALWAYS_KEPT_LENGTH = 64
_OUTLIER_SHARE = 10_000
_BLOCK_TOKENS = 8192

# Checkpoints store what depends on the first of these, and on the product of the others.
_HASHED_PAIRS = 256
_READ_PAIRS, _CHUNK_READS = 16_384, 4  # Packing takes less time for each pair in larger chunks.


@dataclasses.dataclass(frozen=True)
class Bucket:
    """The batches of one shape. Block `n` is the file `prefix + n`.

    A block holds little-endian int32 rows, each a source followed by its target.
    """

    prefix: str
    shape: Shape
    batches: int = 0

    @property
    def block_batches(self) -> int:
        """The batches in each block but the last."""
        return max(1, _BLOCK_TOKENS // (self.shape.rows * self.shape.target_width))


@dataclasses.dataclass(frozen=True)
class Corpus:
    """What a corpus's folder holds, and what was left out of it."""

    buckets: list[Bucket]
    pairs: int
    blank: int
    overlong: int
    length_limit: int
    target_tokens: int
    checksum: str

    def write_index(self, folder: Path) -> None:
        """Completes the folder."""
        (folder / "index.json").write_text(json.dumps(dataclasses.asdict(self)))

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Reads what `write_index` left."""
        index = json.loads((folder / "index.json").read_text())
        buckets = [Bucket(b["prefix"], Shape(*b["shape"]), b["batches"]) for b in index["buckets"]]
        return cls(**{**index, "buckets": buckets})


def write_corpus(
    folder: Path,
    pairs: tf.data.Dataset,
    tokenizer: EitherTokenizer,
    batch_tokens: int,
    max_length: int | None,
    pack: bool,
) -> None:
    """Tokenizes and packs the pairs into a new folder, in memory that their number doesn't set."""
    folder.mkdir()
    with tempfile.TemporaryFile(dir=folder) as scratch:
        tokenized = TokenizedPairs(pairs, tokenizer, max_length or DEFAULT_MAX_LENGTH, scratch)
        limit = max_length or _automatic_limit(tokenized.counts)
        counts = tokenized.counts[: limit + 1, : limit + 1]
        if not counts.any():
            raise InputError(
                f"No sentence pair is usable: {tokenized.blank} have a blank side, and "
                f"{tokenized.overlong} have more than max_length={limit} subwords."
            )
        shapes = packing.padded_shapes(counts, batch_tokens)
        if pack:
            shapes = [packing.packed_shape(counts, batch_tokens)]
        padding = tokenizer.special_ids.padding
        writers = [BlockWriter(folder, Bucket(f"{i}-", s), padding) for i, s in enumerate(shapes)]
        for source, target in tokenized.chunks():
            _distribute(source, target, limit, writers, pack)
    buckets = [bucket for writer in writers if (bucket := writer.close()).batches]
    corpus = Corpus(
        buckets=buckets,
        pairs=int(counts.sum()),
        blank=tokenized.blank,
        overlong=tokenized.overlong + int(tokenized.counts.sum() - counts.sum()),
        length_limit=limit,
        target_tokens=int(counts.sum(axis=0) @ np.arange(limit + 1)),
        checksum="".join(writer.checksum.hexdigest() for writer in writers),
    )
    corpus.write_index(folder)


def _automatic_limit(counts: np.ndarray) -> int:
    total = counts.sum()
    limits = range(_ALWAYS_KEPT_LENGTH, DEFAULT_MAX_LENGTH, 8)
    beyond = {limit: total - counts[: limit + 1, : limit + 1].sum() for limit in limits}
    enough = [limit for limit in limits if beyond[limit] <= total // _OUTLIER_SHARE]
    return enough[0] if enough and beyond[enough[0]] else DEFAULT_MAX_LENGTH


def _distribute(
    source: packing.Side,
    target: packing.Side,
    limit: int,
    writers: list["BlockWriter"],
    pack: bool,
) -> None:
    """Gives each pair within the limit to the first writer whose rows can hold it."""
    waiting = np.maximum(source.lengths, target.lengths) <= limit
    for writer in writers:
        shape = writer.bucket.shape
        fits = (source.lengths <= shape.source_width) & (target.lengths <= shape.target_width)
        chosen = waiting & fits
        waiting &= ~fits
        if not chosen.any():
            continue
        sources, targets = source.select(chosen), target.select(chosen)
        rows = np.arange(chosen.sum())
        if pack:
            rows = packing.assign_rows(sources.lengths, targets.lengths, shape)
            # The rows come in order of length, and a block should be a fair sample.
            rows = np.argsort(np.arange(rows.max() + 1) * 0.6180339887 % 1)[rows]
        sides = (sources, shape.source_width), (targets, shape.target_width)
        writer.add(np.hstack([packing.fill_rows(s, rows, w, writer.padding) for s, w in sides]))


class BlockWriter:
    """Cuts a stream of rows into one bucket's blocks."""

    def __init__(self, folder: Path, bucket: Bucket, padding: int = 0) -> None:
        self.bucket = bucket
        self.padding = padding
        # Checkpoints store the checksum, so this text stays as it is.
        header = "Shape(rows={}, source_width={}, target_width={})".format(*bucket.shape)
        self.checksum = hashlib.sha256(header.encode())
        self._folder = folder
        self._rows = np.zeros((0, bucket.shape.source_width + bucket.shape.target_width), "<i4")
        self._batches = 0

    def add(self, rows: np.ndarray) -> None:
        self._rows = np.vstack([self._rows, rows])
        size = self.bucket.block_batches * self.bucket.shape.rows
        while len(self._rows) >= size:
            self._write(size)

    def close(self) -> Bucket:
        """Fills the last batch with empty rows."""
        if len(self._rows):
            missing = -len(self._rows) % self.bucket.shape.rows
            self._rows = np.pad(self._rows, [(0, missing), (0, 0)], constant_values=self.padding)
            self._write(len(self._rows))
        return dataclasses.replace(self.bucket, batches=self._batches)

    def _write(self, count: int) -> None:
        content = self._rows[:count].tobytes()
        name = f"{self.bucket.prefix}{self._batches // self.bucket.block_batches}"
        (self._folder / name).write_bytes(content)
        self.checksum.update(content)
        self._batches += count // self.bucket.shape.rows
        self._rows = self._rows[count:]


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
    """The pairs as ids, each side between its prompt and the end id, in a scratch file.

    Attributes:
        counts: `counts[s, t]` pairs have these two lengths, end ids included.
        blank: How many pairs were left out for a blank side.
        overlong: How many were left out for a side of more than `max_length` ids.
    """

    def __init__(
        self,
        pairs: tf.data.Dataset,
        tokenizer: EitherTokenizer,
        max_length: int,
        scratch: IO[bytes],
    ) -> None:
        self.counts = np.zeros((max_length + 1, max_length + 1), np.int64)
        self.blank = self.overlong = self._reads = 0
        self._scratch = scratch
        splitters: list[Any] = [tokenizer, tokenizer.target]
        if isinstance(tokenizer, Tokenizer):
            splitters = [ByWord(tokenizer)] * 2
        prompt = tokenizer.prompt
        starts = prompt.source, () if prompt.target is None else (prompt.target,)

        def encode(text: tf.Tensor, splitter: Any, start: tuple[int, ...]) -> Side:
            ids = splitter.tokenize(text)
            if start:  # A blank side stays blank.
                counts = len(start) * tf.minimum(ids.row_lengths(), 1)
                ids = tf.concat([tf.gather(start, tf.ragged.range(counts)), ids], axis=1)
            lengths = ids.row_lengths().numpy()
            firsts = np.repeat(np.cumsum(lengths) - lengths, lengths)
            kept = ids.values.numpy()[np.arange(len(firsts)) - firsts < max_length]
            lengths = np.minimum(lengths, max_length)
            closed = np.insert(kept, np.cumsum(lengths), tokenizer.special_ids.end)
            return Side(closed, lengths + 1)

        for chunk in chunks_of(pairs, _READ_PAIRS):
            source, target = map(encode, as_tensors(chunk), splitters, starts)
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
