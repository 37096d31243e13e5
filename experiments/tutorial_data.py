"""The data of experiments/tutorial_models.py's models, and how each is scored on a test split."""

import gzip
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import sacrebleu

import keras_unidrop as ud
from experiments import tutorial_models as models

_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.
_START, _END = "sentencestart", "sentenceend"


class Data(NamedTuple):
    """`fit` has the arguments of `model.fit`, and `score` gives a model's figure on the test."""

    train: Any
    examples: int
    fit: dict[str, Any]
    score: Callable[[keras.Model], float]


class _BatchesByLength(keras.utils.PyDataset):
    """Batches of 64 sentence pairs, cut to one of a few lengths, and drawn anew each epoch."""

    def __init__(self, source: np.ndarray, target: np.ndarray) -> None:
        super().__init__()
        self._source, self._target = source, target
        self._lengths = np.maximum((source > 0).sum(1), (target > 0).sum(1) - 1)
        self.on_epoch_begin()

    def on_epoch_begin(self) -> None:
        order = np.random.permutation(len(self._lengths))[: len(self._lengths) // 64 * 64]
        order = order[np.argsort(self._lengths[order], kind="stable")]
        self._batches = np.random.permutation(order.reshape(-1, 64))

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> tuple:
        rows = self._batches[index]
        length = next(n for n in (6, 8, 11, 21) if n >= self._lengths[rows].max())
        return _shifted(self._source[rows, :length], self._target[rows, : length + 1])


def _shifted(source: np.ndarray, target: np.ndarray) -> tuple:
    """Returns the inputs, the labels, and weights that leave the padding out."""
    return (source, target[:, :-1]), target[:, 1:], (target[:, 1:] > 0).astype("float32")


def _lines(path: Path, first: int | None = None) -> list[str]:
    return list(itertools.islice(ud.data.read_lines(path), first))


def _vectorizer(lines: list[str], words: int, **options: Any) -> keras.layers.TextVectorization:
    vectorizer = keras.layers.TextVectorization(words, **options)
    vectorizer.adapt(lines)
    return vectorizer


def tatoeba(data: Path, pairs: int = 10_000) -> Data:
    """German to English, in small letters and without punctuation. Scores greedy BLEU."""

    def read(split: str, first: int | None = None) -> tuple[list[str], list[str]]:
        source, target = (_lines(data / f"tatoeba/{split}.{s}.gz", first) for s in ("de", "en"))
        return source, [f"{_START} {line} {_END}" for line in target]

    train, longest = read("train", pairs), models.LONGEST_SENTENCE
    german = _vectorizer(train[0], models.SOURCE_WORDS, output_sequence_length=longest + 1)
    english = _vectorizer(train[1], models.TARGET_WORDS, output_sequence_length=longest + 2)

    def as_ids(source: list[str], target: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return np.array(german(source), "int32"), np.array(english(target), "int32")

    def bleu(model: keras.Model) -> float:
        sources, references = read("test")
        source, target = as_ids(sources, references)
        target[:, 1:] = 0
        for position in range(longest):
            logits = model.predict((source, target[:, :-1]), batch_size=250, verbose=0)
            target[:, position + 1] = logits[:, position].argmax(-1)
        words = np.array(english.get_vocabulary())
        answers = [" ".join(row).partition(_END)[0] for row in words[target[:, 1:]]]
        cleaned = _vectorizer(references, 10**6)
        words = np.array(cleaned.get_vocabulary())
        wanted = [" ".join(row[1:]).partition(_END)[0] for row in words[cleaned(references)]]
        return sacrebleu.corpus_bleu(answers, [wanted], tokenize="none").score

    fit = {"validation_data": _shifted(*as_ids(*read("valid"))), "validation_batch_size": 100}
    return Data(_BatchesByLength(*as_ids(*train)), pairs, fit, bleu)


def iwslt_english(data: Path, sentences: int = 20_000) -> Data:
    """The sentences are joined, and cut into windows of 32 words. Scores the perplexity."""
    folder = data / "iwslt14_sample"
    train = [f"{line} {_END}" for line in _lines(folder / "train.en.gz", sentences)]
    vectorizer = _vectorizer(train, models.MODELLED_WORDS, standardize=None)

    def windows(lines: list[str]) -> tuple[np.ndarray, np.ndarray]:
        ids = np.asarray(vectorizer([" ".join(lines)])[0], "int32")
        count = (len(ids) - 1) // models.CONTEXT * models.CONTEXT
        return ids[:count].reshape(-1, models.CONTEXT), ids[1 : count + 1].reshape(
            -1, models.CONTEXT
        )

    def held_out(split: str, first: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        return windows([f"{line} {_END}" for line in _lines(folder / f"{split}.en.gz", first)])

    def perplexity(model: keras.Model) -> float:
        return float(np.exp(model.evaluate(*held_out("test"), verbose=0)))

    ids, labels = windows(train)
    return Data((ids, labels), len(ids), {"validation_data": held_out("valid", 1500)}, perplexity)


def fashion_mnist(data: Path, pictures: int = 5000) -> Data:
    """The last 4,000 training pictures validate. Scores the accuracy in percent."""

    def read(split: str) -> tuple[np.ndarray, np.ndarray]:
        pixels, labels = (
            np.frombuffer(gzip.decompress((_FASHION_MNIST / name).read_bytes()), "uint8")
            for name in (f"{split}-images-idx3-ubyte.gz", f"{split}-labels-idx1-ubyte.gz")
        )
        # The files' headers have 16 and 8 bytes. Pixels get about mean 0 and deviation 1.
        return (pixels[16:].reshape(-1, 28, 28, 1).astype("float32") - 73) / 90, labels[8:]

    def accuracy(model: keras.Model) -> float:
        return 100 * model.evaluate(*read("t10k"), batch_size=125, verbose=0)[1]

    x, y = read("train")
    fit = {"validation_data": (x[-4000:], y[-4000:]), "batch_size": 125}
    return Data((x[:pictures], y[:pictures]), pictures, fit, accuracy)
