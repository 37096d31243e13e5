"""Translation as a run's task, and the facts about its corpus that the recipe goes by."""

import logging
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.callbacks import ValidationBleu
from keras_unidrop.data import Tokenizer, TranslatorTokenizer, translation_dataset
from keras_unidrop.data.batching.row_store import digest
from keras_unidrop.data.holdout import source_fingerprints, split_pairs
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.pair_chunks import as_tensors, chunks_of, sample_pairs, spooled
from keras_unidrop.data.text.conventions import Conventions
from keras_unidrop.data.text.patterns import tidy
from keras_unidrop.data.text.placeholders import PLACEHOLDERS, Placeholders
from keras_unidrop.data.text.sentence_ends import split_sentences
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import suitable_vocabulary_size
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.decoding.lines import has_no_words, is_in_capitals
from keras_unidrop.evaluation import significance
from keras_unidrop.evaluation.translation import bleu_metric, bleu_signature, tokenizer_for
from keras_unidrop.inference.translator import Translator
from keras_unidrop.models import Transformer
from keras_unidrop.recipe.presets import get_preset
from keras_unidrop.recipe.translator import Corpus, translator_recipe
from keras_unidrop.recipe.values import Earlier, Request
from keras_unidrop.runs.tasks.base import NO_POOL, Task
from keras_unidrop.runs.tasks.sources import pairs_in, read_pairs
from keras_unidrop.runs.tasks.translator_starts import start_of
from keras_unidrop.training import TokenCrossEntropy

logger = logging.getLogger(__name__)

Split = tuple[tf.data.Dataset, tf.data.Dataset]  # Training and validation pairs.

_SAMPLE_PAIRS = 5000
_MOST_PARAGRAPHS = 0.2
_MOST_REWRITTEN = 0.1
_FEWEST_TO_JUDGE = 20


class TranslationTask(Task):
    """Trains a `Translator` from scratch, from a pretrained one, or from one of ours."""

    kind = "translator"
    name = "translation"
    metric = "bleu"
    most_test_files = 2
    unit = "tokens"

    def __init__(
        self, request: Request, speed: float, earlier: Earlier, split: Split | None = None
    ) -> None:
        """Takes the training and the validation pairs from `split`, or else reads them."""
        self._start = start_of(request)
        self._base = self._start.base
        self._pairs, self._valid_pairs = split or self._read(request, earlier)
        self._facts = _facts(self._pairs, request)
        recipe = translator_recipe(request, self._facts, speed, self._start.origin)
        self.recipe = recipe.continuing(earlier)
        bleu_metric(self.recipe["training.bleu_tokenize"])  # It may lack a package.

    def _read(self, request: Request, earlier: Earlier) -> Split:
        pairs, valid = read_pairs(request.section("data"))
        pairs = spooled(pairs)  # A run reads its corpus several times before it trains.
        if valid is None:
            return split_pairs(pairs, **self._hold_out_options(earlier))
        return pairs, valid

    def _fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        return source_fingerprints(self._pairs), source_fingerprints(self._valid_pairs)

    def input_digests(self) -> dict[str, str | None]:
        return {
            "training data": digest(self._pairs),
            "validation data": digest(self._valid_pairs),
            "model it starts from": self._start.digest(),
            **NO_POOL,
        }

    def validation_rows(self) -> list[tuple]:
        return as_pairs(self._valid_pairs)

    def read_rows(self, *files: str) -> list[tuple]:
        return as_pairs(pairs_in(self.recipe.section("data"), *files))

    def plain_rates(self) -> dict[str, float]:
        own = self._start.origin and self._start.origin.own_dropouts
        return {name: rate for name, rate in (own or {}).items() if name != "residual"}

    def new_tokenizer(self) -> EitherTokenizer:
        return self._start.new_tokenizer(self.recipe, self._pairs)

    def tokenizer_from(self, proto: bytes) -> EitherTokenizer:
        return TranslatorTokenizer(proto) if self._start.is_pretrained else Tokenizer(proto)

    def new_model(self, tokenizer: EitherTokenizer, **arguments: Any) -> Transformer:
        return self._start.new_model(self.recipe, tokenizer, **arguments)

    def loss(self) -> TokenCrossEntropy:
        return TokenCrossEntropy(self.recipe["training.label_smoothing"])

    def batches(
        self, tokenizer: EitherTokenizer, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        options = {
            "batch_tokens": self.recipe["training.batch_tokens"],
            "max_length": self.recipe["data.max_length"] or self._start.longest_pair(),
            "pack": self.recipe["data.pack"],
            "seed": self.recipe["seed"],
            "cache_dir": cache,
        }
        return (
            translation_dataset(self._pairs, tokenizer, unidrop=self.recipe.rates, **options),
            translation_dataset(self._valid_pairs, tokenizer, shuffle=False, **options),
        )

    def predictor_settings(self) -> dict[str, Any]:
        data = self.recipe.section("data")
        return {
            "max_source_length": max(data["max_length"] or 0, self._start.longest_source()),
            "split_sentences": data["split_sentences"],
            "copy": data["copy"],
        }

    def metric_callbacks(
        self, model: Transformer, tokenizer: EitherTokenizer
    ) -> list[keras.callbacks.Callback]:
        if self.recipe["training.monitor"] != "val_bleu":
            return []
        tokenize = self.recipe["training.bleu_tokenize"]
        logger.info("val_bleu is %s, of greedy search.", bleu_signature(tokenize))
        return [
            ValidationBleu(self.predictor(model, tokenizer), self._valid_pairs, tokenize=tokenize)
        ]

    def example_statistics(self, predictor: Translator, rows: list[tuple]) -> np.ndarray:
        sources, references = zip(*rows, strict=True)
        tokenize = self.recipe["training.bleu_tokenize"]
        return significance.bleu_statistics(predictor.translate(sources), references, tokenize)


def _facts(pairs: tf.data.Dataset, request: Request) -> Corpus:
    count, sizes = 0, np.zeros(2)
    for sides in chunks_of(pairs, 4096):
        count += len(sides[0])
        sizes += [sum(map(len, side)) for side in sides]
    has_vocabulary = any(
        request[key] for key in ("pretrained", "start_from", "data.vocabulary_size")
    )
    most_subwords = get_preset(request["preset"]).vocabulary_size
    sources, targets = sample_of(pairs)
    return Corpus(
        pairs=max(count, 1),
        text_bytes=sizes.max(),
        vocabulary_size=None if has_vocabulary else suitable_vocabulary_size(pairs, most_subwords),
        copies=copies(sources, targets),
        single_sentences=has_single_sentences(sources),
        bleu_tokenize=tokenizer_for(map(bytes.decode, targets.numpy())),
    )


def sample_of(pairs: tf.data.Dataset) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns tidy sources and targets from all over the corpus, which may be sorted."""
    return tuple(map(tidy, as_tensors(sample_pairs(pairs, _SAMPLE_PAIRS))))


def has_single_sentences(sources: tf.Tensor) -> bool:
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
    conventions = Conventions.learn(*([t.decode() for t in s.numpy()] for s in (sources, targets)))
    found, kept = (
        np.sum(tf.strings.regex_full_match(side, f".*[{PLACEHOLDERS}].*"))
        for side in Placeholders(conventions).hide_in_pairs(sources, targets)
    )
    return bool(found < _FEWEST_TO_JUDGE or kept >= found / 3)
