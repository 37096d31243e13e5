"""A corpus's folder as a dataset that can seek, with a new order and new noise in each pass."""

import atexit
import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data.autotune import without_autotuning
from keras_unidrop.data.batching.epochs import fold_in, read_epoch
from keras_unidrop.data.batching.row_store import Corpus
from keras_unidrop.data.dropout import TokenDropper
from keras_unidrop.data.subword_dropout import SubwordSplitter
from keras_unidrop.dropout.dataset_marks import (
    has_word_dropout,
    mark_subword_dropout,
    mark_word_dropout,
)
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike, atomically
from keras_unidrop.version import __version__

# (a batch's sources, its targets, a seed for its noise) -> (inputs, labels)
MakeElement = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tuple]


def check_clean(name: str, dataset: tf.data.Dataset) -> None:
    """Refuses text that has lost words already."""
    if has_word_dropout(dataset):
        raise InputError(
            f"`{name}` went through word_dropout, but they are read only once, so every epoch "
            f"would get the same noise. Pass the clean {name}, and the rates as `unidrop`."
        )


def corpus_folder(
    cache_dir: PathLike | None, identify: Callable[[], tuple], write: Callable[[Path], None]
) -> Path:
    """Returns a folder that `write` has filled, now or for an earlier call of that identity."""
    if cache_dir is None:
        folder = Path(tempfile.mkdtemp(prefix="keras-unidrop-"), "corpus")
        atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    else:
        folder = Path(cache_dir).resolve() / _cache_key(__version__, *identify())
    if not folder.exists():
        with atomically(folder) as partial:
            write(partial)
    return folder


class Pipeline:
    """Reads a corpus. `make_element` applies `dropper` and `splitter`, if there are any."""

    def __init__(
        self,
        folder: Path,
        make_element: MakeElement,
        dropper: TokenDropper | None,
        splitter: SubwordSplitter | None,
        shuffle: bool,
        seed: int,
    ) -> None:
        self.corpus = Corpus.open(folder)
        self._folder = folder
        self._make_element = make_element
        self._dropper = dropper
        self._splitter = splitter
        self._shuffle = shuffle
        self._seed = seed
        self._length = sum(bucket.batches for bucket in self.corpus.buckets)

    def seek(self, epoch: int = 0, position: int = 0) -> tf.data.Dataset:
        """Returns the dataset from a batch of an epoch on. Later passes are the later epochs."""
        checks.check_integer("epoch", epoch, minimum=0)
        checks.check_integer("position", position, minimum=0, maximum=self._length)
        # An iterator is a counter in the graph that, unlike a variable, no strategy mirrors.
        epochs = iter(without_autotuning(tf.data.Dataset.counter(epoch)))

        def next_pass(_: tf.Tensor) -> tf.data.Dataset:
            current = epochs.get_next()
            return self._epoch(current, tf.cast(current == epoch, tf.int64) * position)

        dataset = tf.data.Dataset.from_tensors(0).flat_map(next_pass)
        if position == 0:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(self._length))
        dataset = without_autotuning(dataset.prefetch(4))
        if self._dropper is not None:
            dataset = mark_word_dropout(dataset)
        if self._splitter is not None:
            dataset = mark_subword_dropout(dataset)
        dataset.seek = self.seek
        if epoch == position == 0:
            dataset.fingerprint = self._fingerprint()
        return dataset

    def _fingerprint(self) -> dict[str, Any]:
        """Returns all that decides the batches. Checkpoints store it, so keys are never renamed."""
        return {
            "corpus": self.corpus.checksum,
            "word_dropout": self._dropper and self._dropper.fingerprint(),
            "subword_dropout": self._splitter and self._splitter.rate,
            "shuffle": self._shuffle,
            "seed": self._seed,
        }

    def _epoch(self, epoch: tf.Tensor, position: tf.Tensor) -> tf.data.Dataset:
        seed = tf.stack([tf.constant(self._seed, tf.int64), epoch])
        order_seed = fold_in(seed, 0) if self._shuffle else None
        noise_seed = fold_in(seed, 1)
        batches = read_epoch(self._folder, self.corpus.buckets, order_seed, position)
        return batches.enumerate(position).map(
            lambda index, sides: self._make_element(sides[0], sides[1], fold_in(noise_seed, index))
        )


def _cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
