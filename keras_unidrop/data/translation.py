"""From sentence pairs to the batches that `Transformer.fit` takes."""

import logging
from typing import Any

import tensorflow as tf

from keras_unidrop.data.batching.pipeline import Pipeline, check_clean, corpus_folder, fold_in
from keras_unidrop.data.batching.row_store import Corpus, check_pairs, digest, write_corpus
from keras_unidrop.data.copy_examples import with_placeholders
from keras_unidrop.data.dropout import TokenDropper
from keras_unidrop.data.in_memory import pairs_dataset
from keras_unidrop.data.subword_dropout import SubwordSplitter
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer, as_model_reads
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.recipe.presets import PRESETS
from keras_unidrop.tokens import FEWEST_BATCH_TOKENS, SpecialIds
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

_LONGEST_MAX_LENGTH = 4096
_REWRITING_VERSION = 2  # Raise it when `with_placeholders` changes, so that no stale cache is read.


def translation_dataset(
    pairs: Any,
    tokenizer: EitherTokenizer,
    *,
    unidrop: UniDropConfig | None = None,
    batch_tokens: int = PRESETS["mini"].batch_tokens,
    max_length: int | None = None,
    pack: bool = True,
    shuffle: bool = True,
    seed: int = 0,
    cache_dir: PathLike | None = None,
) -> tf.data.Dataset:
    """Returns `(inputs, labels)` batches, in a new order and with new noise in each pass.

    This call reads `pairs` once and keeps their ids on disk. A pair with a blank or overlong
    side is left out and counted in the log. Every other pair is in each pass exactly once.

    If the tokenizer has placeholders, they replace the numbers, fields and tags that both sides of
    a pair share. Shuffled data then also gets about a third more pairs, which are variants that
    teach the model to copy, and to read text without stops or capitals.

    The result is an ordinary dataset with one more method: `seek(epoch, position)` returns the
    same dataset starting at that batch of that pass, without reading what comes before.

    Args:
        pairs: `(source, target)` strings: a finite dataset, a list, an array or a DataFrame.
        tokenizer: A `Tokenizer`, or a pretrained model's `TranslatorTokenizer`.
        unidrop: The model's config. With `None`, as for validation, no words are dropped.
        batch_tokens: The most positions in a batch on each side, over all replicas. Subword
            dropout widens the rows beyond that, by a little more than its rate.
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
    pairs = pairs_dataset(pairs)
    check_pairs(pairs)
    checks.check_integer("batch_tokens", batch_tokens, minimum=FEWEST_BATCH_TOKENS)
    checks.check_integer("seed", seed, minimum=0)
    if max_length is not None:
        checks.check_integer("max_length", max_length, minimum=2, maximum=_LONGEST_MAX_LENGTH)
    check_clean("pairs", pairs)
    dropper = TokenDropper.of(unidrop, tokenizer)
    splitter = SubwordSplitter.of(unidrop, tokenizer)
    special = tokenizer.special_ids

    def make_element(source: tf.Tensor, labels: tf.Tensor, noise_seed: tf.Tensor) -> tuple:
        if dropper is not None:
            sentences = _sentence_numbers(source, special.end)
            source = dropper.drop_from_rows(source, sentences, noise_seed)
        if splitter is not None:
            source = splitter.split_rows(source, fold_in(noise_seed, 1))
            labels = splitter.split_rows(labels, fold_in(noise_seed, 2))
        inputs = _model_inputs(source, labels, special, pack)
        inputs["source"] = as_model_reads(source, tokenizer)
        if (
            tokenizer.prompt.target is not None
        ):  # The model is given that id, and need not learn it.
            labels = tf.where(labels == tokenizer.prompt.target, special.padding, labels)
        return inputs, labels

    layout = (batch_tokens, max_length, pack)
    rewritten, rewriting = pairs, None
    if tokenizer.placeholders:
        rewriting = _REWRITING_VERSION, shuffle
        rewritten = with_placeholders(pairs, tokenizer.placeholders, add_examples=shuffle)
    folder = corpus_folder(
        cache_dir,
        lambda: (digest(pairs), tokenizer.proto, layout, rewriting),
        lambda partial: write_corpus(partial, rewritten, tokenizer, *layout),
    )
    pipeline = Pipeline(folder, make_element, dropper, splitter, shuffle, seed)
    _report(pipeline.corpus)
    widest = max(max(bucket.shape[1:]) for bucket in pipeline.corpus.buckets)
    if widest > batch_tokens:
        message = "A batch is one row of %d tokens, which is more than batch_tokens, %d."
        logger.warning(message, widest, batch_tokens)
    return pipeline.seek()


def _model_inputs(source: tf.Tensor, labels: tf.Tensor, special: SpecialIds, pack: bool) -> dict:
    # The decoder reads each label's predecessor, and the start id before a sentence's first.
    previous = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=special.end)
    target = tf.where(previous == special.end, special.start, previous)
    target = tf.where(labels == special.padding, labels, target)
    inputs = {"source": source, "target": target}
    if pack:
        for side, ids in (("source", source), ("target", labels)):
            numbers = _sentence_numbers(ids, special.end) + 1
            inputs[f"{side}_segments"] = tf.where(ids == special.padding, 0, numbers)
    return inputs


def _sentence_numbers(rows: tf.Tensor, end_id: int) -> tf.Tensor:
    return tf.cumsum(tf.cast(rows == end_id, tf.int32), axis=1, exclusive=True)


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
