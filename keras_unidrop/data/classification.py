"""From labelled text to the batches that `TransformerClassifier.fit` takes."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.batching import packing
from keras_unidrop.data.batching.pipeline import Pipeline, check_clean, corpus_folder, fold_in
from keras_unidrop.data.batching.row_store import BlockWriter, Bucket, Corpus
from keras_unidrop.data.class_weights import ClassWeight, example_weights, weights_by_name
from keras_unidrop.data.dropout import TokenDropper
from keras_unidrop.data.examples import Examples, as_weighted, is_multi_label
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.subword_dropout import SubwordSplitter
from keras_unidrop.data.tokenization.by_word import ByWord
from keras_unidrop.data.tokenization.classifier_inputs import (
    LONGEST_MAX_LENGTH,
    SHORTEST_MAX_LENGTH,
    AnyTokenizer,
    encode_texts,
    model_inputs,
    packed_inputs,
)
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks
from keras_unidrop.utils.context import collection_paused
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

Chunk = tuple[packing.Side, np.ndarray]  # Some examples' ids, and their labels' columns.

_READ_EXAMPLES = 32_768


def classification_dataset(
    examples: Any,
    tokenizer: AnyTokenizer,
    labels: Sequence[str] | None,
    *,
    unidrop: UniDropConfig | None = None,
    class_weight: ClassWeight | None = None,
    batch_size: int = 32,
    max_length: int = 128,
    pack: bool = False,
    shuffle: bool = True,
    seed: int = 0,
    cache_dir: PathLike | None = None,
) -> tf.data.Dataset:
    """Returns `(inputs, labels)` batches in at most three shapes, newly ordered in each pass.

    Every example is in each pass exactly once. A batch holds texts of similar length. Rows of pure
    padding fill each shape's last batch, and the classifier leaves them out. The result has
    `translation_dataset`'s `seek`.

    Args:
        examples: A finite dataset, list, array or DataFrame of `(text, label)` or
            `((text, text), label)`. A third part is the example's weight. A list of labels
            becomes a row of 0s and 1s, for a model with `multi_label=True`.
        tokenizer: A `Tokenizer` or a `PretrainedTokenizer`.
        labels: The classes' names, as from `label_names`, or `None` for scores.
        unidrop: The model's config. With `None`, as for validation, no words are dropped.
        class_weight: `"balanced"`, or weights by the classes' names. With these or the examples'
            own weights, which are multiplied, a batch is `(inputs, labels, weights)`.
        batch_size: The examples in a batch, over all replicas.
        max_length: Longer examples are cut to so many ids, and counted in the log.
        pack: Whether to put several short examples into each row of one shape, which a
            `TransformerClassifier` trains on much faster. The labels and the weights then have a
            second axis, for a row's examples, and `batch_size` is the batches' mean.
        shuffle: With `False`, the examples come in their own order, as `predict` needs them, and
            the last batch is smaller rather than filled, which makes a fourth shape.
        seed: Decides the order and the noise of every pass.
        cache_dir: Where to keep the ids. By default, in a temporary folder.

    Example:

    ```python
    examples = tf.data.Dataset.from_tensor_slices((["A fine film.", "Dull."], ["good", "bad"]))
    tokenizer = ud.data.Tokenizer.train(examples)
    train = ud.data.classification_dataset(examples, tokenizer, ud.data.label_names(examples))
    ```
    """
    if checks.check_flag("pack", pack) and not shuffle:
        raise InputError("Packing changes the examples' order. Pass pack=False with shuffle=False.")
    options = (unidrop, class_weight, batch_size, max_length, shuffle, seed, cache_dir)
    return batches_of(examples, tokenizer, labels, *options, in_order=not shuffle, pack=pack)


@collection_paused()
def batches_of(
    examples: Any,
    tokenizer: AnyTokenizer,
    labels: Sequence[str] | None,
    unidrop: UniDropConfig | None = None,
    class_weight: ClassWeight | None = None,
    batch_size: int = 32,
    max_length: int = 128,
    shuffle: bool = False,
    seed: int = 0,
    cache_dir: PathLike | None = None,
    in_order: bool = False,
    is_logged: bool = True,
    pack: bool = False,
) -> tf.data.Dataset:
    """Works as `classification_dataset`, but batches by length unless `in_order` is set."""
    checks.check_integer("batch_size", batch_size)
    checks.check_integer(
        "max_length", max_length, minimum=SHORTEST_MAX_LENGTH, maximum=LONGEST_MAX_LENGTH
    )
    checks.check_integer("seed", seed, minimum=0)
    check_clean("examples", examples)
    rows, weights = as_weighted(examples)
    is_multi = is_multi_label(rows)
    targets = _label_columns(rows, labels)
    if class_weight is not None:
        by_class = example_weights(rows, weights_by_name(class_weight, rows, labels))
        weights = by_class if weights is None else by_class * weights
    if weights is not None:
        targets = np.hstack([targets, weights.view("<i4")[:, None]])
    is_weighted, columns, pairs = weights is not None, targets.shape[1], len(rows[0][0]) == 2
    framing = tokenizer.framing
    dropper = TokenDropper.of(unidrop, tokenizer)
    splitter = SubwordSplitter.of(unidrop, tokenizer)

    def make_element(ids: tf.Tensor, target: tf.Tensor, noise_seed: tf.Tensor) -> tuple:
        # The corpus pads with 0 and holds each id plus one, as 0 may be a real id here.
        if in_order:
            ids, target = _trimmed(ids, target)
        ids = tf.where(ids == 0, framing.padding, ids - 1)
        if dropper is not None:
            sentences = tf.cumsum(tf.cast(ids == framing.end, tf.int32), axis=1, exclusive=True)
            ids = dropper.drop_from_rows(ids, sentences, noise_seed)
        if splitter is not None:
            ids = splitter.split_rows(ids, fold_in(noise_seed, 1))
        inputs = model_inputs(ids, framing)
        if (most_texts := pipeline.corpus.buckets[0].shape.target_width // columns) > 1:
            inputs = packed_inputs(ids, framing, most_texts, pairs)
            target = tf.reshape(target, (-1, most_texts, columns))
        if labels is None:
            answers = tf.bitcast(target[..., 0], tf.float32)
        elif is_multi:
            places = target[..., :-1] if is_weighted else target
            answers = tf.reduce_sum(tf.one_hot(places - 1, len(labels)), axis=-2)
        else:
            answers = target[..., 0]
        extra = [tf.bitcast(target[..., -1], tf.float32)] if is_weighted else []
        return inputs, answers, *extra

    layout = batch_size, max_length, in_order, pack
    folder = corpus_folder(
        cache_dir,
        lambda: (_digest(rows, targets), is_multi, tokenizer.proto, *layout),
        lambda partial: _write(partial, rows, targets, tokenizer, *layout),
    )
    pipeline = Pipeline(folder, make_element, dropper, splitter, shuffle, seed)
    if is_logged:
        _report(pipeline.corpus)
    batches = pipeline.seek()
    batches.max_length = max_length
    return batches


def _trimmed(ids: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Removes rows of padding, and keeps a quarter, a half or all of the width."""
    is_token = ids != 0
    rows = tf.math.count_nonzero(is_token[:, 0], dtype=tf.int32)
    longest = tf.math.count_nonzero(tf.reduce_any(is_token, axis=0), dtype=tf.int32)
    widths = -(-tf.shape(ids)[1] // tf.constant([4, 2, 1]))
    return ids[:rows, : tf.reduce_min(widths[widths >= longest])], target[:rows]


def _label_columns(rows: Examples, labels: Sequence[str] | None) -> np.ndarray:
    """Returns int32 columns: a class, a score's bits, or several labels' indices plus one."""
    found = [label for _, label in rows]
    if labels is None or not is_multi_label(rows):
        return encode_labels(found, labels).view("<i4")[:, None]
    counts = np.array([len(label) for label in found])
    columns = np.zeros((len(rows), max(counts.max(), 1)), "<i4")
    places = encode_labels([name for label in found for name in label], labels)
    columns[np.arange(columns.shape[1]) < counts[:, None]] = places + 1
    return columns


def _digest(rows: Examples, targets: np.ndarray) -> str:
    state = hashlib.sha256(repr(targets.shape).encode() + targets.tobytes())
    for start in range(0, len(rows), _READ_EXAMPLES):
        state.update(repr([texts for texts, _ in rows[start : start + _READ_EXAMPLES]]).encode())
    return state.hexdigest()


def _write(
    folder: Path,
    rows: Examples,
    targets: np.ndarray,
    tokenizer: AnyTokenizer,
    batch_size: int,
    max_length: int,
    in_order: bool,
    pack: bool,
) -> None:
    # A file is often sorted by label, and each block on disk should be a fair sample.
    order = np.arange(len(rows)) if in_order else np.random.default_rng(0).permutation(len(rows))
    by_word: Any = ByWord(tokenizer)
    chunks, cut = [], 0
    for chosen in np.split(order, range(_READ_EXAMPLES, len(rows), _READ_EXAMPLES)):
        sides = zip(*(rows[i][0] for i in chosen.tolist()), strict=True)
        framed, was_cut = encode_texts(by_word, [tf.constant(side) for side in sides], max_length)
        texts = packing.Side(framed.values.numpy() + 1, framed.row_lengths().numpy())
        chunks.append((texts, targets[chosen]))
        cut += int(tf.math.count_nonzero(was_cut))
    lengths = np.concatenate([texts.lengths for texts, _ in chunks])
    folder.mkdir()
    if pack and (rows_in_batch := packing.rows_in_packed_batch(lengths, batch_size)):
        writers = [_write_packed(folder, chunks, batch_size, rows_in_batch)]
    else:
        widths = packing.bucket_widths(lengths, batch_size)
        writers = _write_padded(folder, chunks, batch_size, widths[-1:] if in_order else widths)
    Corpus(
        buckets=[writer.close() for writer in writers],
        pairs=len(rows),
        blank=0,
        overlong=cut,
        length_limit=max_length,
        target_tokens=len(rows),
        checksum="".join(writer.checksum.hexdigest() for writer in writers),
    ).write_index(folder)


def _write_padded(
    folder: Path, chunks: list[Chunk], batch_size: int, widths: list[int]
) -> list[BlockWriter]:
    """Gives each example a row of its own, in the narrowest of the widths that it fits."""
    writers = []
    for index, width in enumerate(widths):
        shape = packing.Shape(batch_size, width, chunks[0][1].shape[1])
        writers.append(BlockWriter(folder, Bucket(f"{index}-", shape)))
        for texts, answers in chunks:
            fits = np.searchsorted(widths, texts.lengths) == index
            table = packing.fill_rows(texts.select(fits), np.arange(fits.sum()), width)
            writers[-1].add(np.hstack([table, answers[fits]]))
    return writers


def _write_packed(
    folder: Path, chunks: list[Chunk], batch_size: int, rows_in_batch: int
) -> BlockWriter:
    """Shares the examples out evenly among the rows of as many batches as they would fill."""
    lengths = np.concatenate([texts.lengths for texts, _ in chunks])
    texts = packing.Side(np.concatenate([texts.ids for texts, _ in chunks]), lengths)
    answers = np.concatenate([answers for _, answers in chunks])
    count = min(-(-len(lengths) // batch_size) * rows_in_batch, len(lengths))
    rows = np.random.default_rng(0).permutation(count)[packing.even_rows(lengths, count)]
    sides = texts, packing.Side(answers.ravel(), np.full(len(lengths), answers.shape[1]))
    widths = [int(np.bincount(rows, side.lengths).max()) for side in sides]
    writer = BlockWriter(folder, Bucket("0-", packing.Shape(rows_in_batch, *widths)))
    tables = (packing.fill_rows(s, rows, w) for s, w in zip(sides, widths, strict=True))
    writer.add(np.hstack([*tables]))
    return writer


def _report(corpus: Corpus) -> None:
    logger.info(
        "%s examples fill %s batches of %s tokens.",
        f"{corpus.pairs:,}",
        f"{sum(bucket.batches for bucket in corpus.buckets):,}",
        " or ".join(f"{b.shape.rows} x {b.shape.source_width}" for b in corpus.buckets),
    )
    if corpus.overlong:
        logger.warning(
            "Cut %d examples to %d subwords (see max_length).", corpus.overlong, corpus.length_limit
        )
