"""From sentence pairs to the batches that `Transformer.fit` takes."""

import atexit
import hashlib
import logging
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from keras_unidrop import checks
from keras_unidrop.config import UniDropConfig, as_config
from keras_unidrop.data.corpus import Corpus, write_corpus
from keras_unidrop.data.dropout import TokenDraw
from keras_unidrop.data.epochs import fold_in, read_epoch
from keras_unidrop.data.tokenized import check_pairs, digest
from keras_unidrop.data.tokenizer import Tokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.files import PathLike, atomically
from keras_unidrop.marks import has_word_dropout, mark_word_dropout
from keras_unidrop.tokens import END_ID, PAD_ID, START_ID
from keras_unidrop.version import __version__

logger = logging.getLogger(__name__)

_LONGEST_MAX_LENGTH = 4096


def translation_dataset(
    pairs: tf.data.Dataset,
    tokenizer: Tokenizer,
    *,
    unidrop: UniDropConfig | None = None,
    batch_tokens: int = 2048,
    max_length: int | None = None,
    pack: bool = True,
    shuffle: bool = True,
    seed: int = 0,
    cache_dir: PathLike | None = None,
) -> tf.data.Dataset:
    """Returns `(inputs, labels)` batches, in a new order and with new noise in each pass.

    This call reads `pairs` once and keeps their ids on disk. A pair with a blank or overlong
    side is left out and counted in the log. Every other pair is in each pass exactly once.

    The result is an ordinary dataset with one more method: `seek(epoch, position)` returns the
    same dataset starting at that batch of that pass, without reading what comes before.

    Args:
        pairs: A finite dataset of `(source, target)` strings.
        tokenizer: The vocabulary of both languages.
        unidrop: The model's config. With `None`, as for validation, no words are dropped.
        batch_tokens: The most positions in a batch on each side, over all replicas.
        max_length: The most ids that a side may have, its end id included. By default 256, or
            as low as 64 if that loses no more than one pair in 10,000.
        pack: Whether to pack several pairs into each row of one static shape. Otherwise each
            row holds one padded pair, and batches have at most three shapes.
        shuffle: Whether to shuffle.
        seed: Decides the order and the noise of every pass.
        cache_dir: Where to keep the ids, for later calls too. By default, in a temporary folder
            until the process ends.

    Example:

    ```python
    pairs = tf.data.Dataset.from_tensor_slices((["Guten Morgen."], ["Good morning."]))
    tokenizer = ud.data.Tokenizer.train(pairs)
    train = ud.data.translation_dataset(pairs, tokenizer, unidrop=ud.UniDropConfig(), seed=1)
    ```
    """
    check_pairs(pairs)
    checks.check_integer("batch_tokens", batch_tokens)
    checks.check_integer("seed", seed, minimum=0)
    if max_length is not None:
        checks.check_integer("max_length", max_length, minimum=2, maximum=_LONGEST_MAX_LENGTH)
    if has_word_dropout(pairs):
        raise InputError(
            "`pairs` went through word_dropout, but they are read only once, so every epoch would "
            "get the same noise. Pass the clean pairs, and the rates as `unidrop`."
        )
    draw = None
    if unidrop is not None and (rates := as_config(unidrop)).deletes_tokens:
        starts = tokenizer.word_start_ids if rates.whole_words else None
        draw = TokenDraw(rates.sequence_keep, rates.token, word_start_ids=starts)

    layout = (batch_tokens, max_length, pack)
    if cache_dir is None:
        folder = Path(tempfile.mkdtemp(prefix="keras-unidrop-"), "corpus")
        atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    else:
        name = _hash(__version__, digest(pairs), tokenizer.proto, layout)
        folder = Path(cache_dir).resolve() / name
    if not folder.exists():
        with atomically(folder) as partial:
            write_corpus(partial, pairs, tokenizer, *layout)
    pipeline = _Pipeline(folder, draw, pack, shuffle, seed)
    _report(pipeline.corpus)
    return pipeline.seek()


class _Pipeline:
    def __init__(
        self, folder: Path, draw: TokenDraw | None, pack: bool, shuffle: bool, seed: int
    ) -> None:
        self.corpus = Corpus.open(folder)
        self._folder = folder
        self._draw = draw
        self._pack = pack
        self._shuffle = shuffle
        self._seed = seed
        self._length = sum(bucket.batches for bucket in self.corpus.buckets)

    def seek(self, epoch: int = 0, position: int = 0) -> tf.data.Dataset:
        """Returns the dataset from a batch of an epoch on. Later passes are the later epochs."""
        checks.check_integer("epoch", epoch, minimum=0)
        checks.check_integer("position", position, minimum=0, maximum=self._length)
        # An iterator is a counter in the graph that, unlike a variable, no strategy mirrors.
        epochs = iter(tf.data.Dataset.counter(epoch))

        def next_pass(_: tf.Tensor) -> tf.data.Dataset:
            current = epochs.get_next()
            return self._epoch(current, tf.cast(current == epoch, tf.int64) * position)

        dataset = tf.data.Dataset.from_tensors(0).flat_map(next_pass)
        if position == 0:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(self._length))
        dataset = dataset.prefetch(4)
        if self._draw is not None:
            dataset = mark_word_dropout(dataset)
        dataset.seek = self.seek
        if epoch == position == 0:
            settings = (self._draw, self._pack, self._shuffle, self._seed)
            dataset.fingerprint = _hash(self.corpus.checksum, settings)
        return dataset

    def _epoch(self, epoch: tf.Tensor, position: tf.Tensor) -> tf.data.Dataset:
        seed = tf.stack([tf.constant(self._seed, tf.int64), epoch])
        order_seed = fold_in(seed, 0) if self._shuffle else None
        noise_seed = fold_in(seed, 1)
        batches = read_epoch(self._folder, self.corpus.buckets, order_seed, position)
        return batches.enumerate(position).map(
            lambda index, sides: self._example(sides[0], sides[1], fold_in(noise_seed, index))
        )

    def _example(self, source: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor) -> tuple:
        if self._draw is not None:
            source = self._draw.drop_from_rows(source, _sentence_numbers(source), seed)
        # The decoder reads each label's predecessor, and the start id before a sentence's first.
        previous = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=END_ID)
        target = tf.where(
            labels == PAD_ID, PAD_ID, tf.where(previous == END_ID, START_ID, previous)
        )
        inputs = {"source": source, "target": target}
        if self._pack:
            for side, ids in (("source", source), ("target", labels)):
                inputs[f"{side}_segments"] = tf.where(ids == PAD_ID, 0, _sentence_numbers(ids) + 1)
        return inputs, labels


def _sentence_numbers(rows: tf.Tensor) -> tf.Tensor:
    return tf.cumsum(tf.cast(rows == END_ID, tf.int32), axis=1, exclusive=True)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _report(corpus: Corpus) -> None:
    buckets = corpus.buckets
    positions = sum(b.batches * b.shape.rows * b.shape.target_width for b in buckets)
    logger.info(
        "%s pairs fill %s batches of %s tokens to %.0f%%.",
        f"{corpus.pairs:,}",
        f"{sum(bucket.batches for bucket in buckets):,}",
        " or ".join(f"{b.shape.rows} x {b.shape.target_width}" for b in buckets),
        100 * corpus.target_tokens / positions,
    )
    if corpus.blank or corpus.overlong:
        logger.warning(
            "Dropped %d pairs with a blank side, and %d with a side of more than %d subwords "
            "(see max_length).",
            corpus.blank,
            corpus.overlong,
            corpus.length_limit,
        )
