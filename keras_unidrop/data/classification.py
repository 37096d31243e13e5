"""From labelled text to the batches that `TransformerClassifier.fit` takes."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_unidrop.config import UniDropConfig
from keras_unidrop.data.batching import packing
from keras_unidrop.data.batching.epochs import fold_in
from keras_unidrop.data.batching.pipeline import Pipeline, check_clean, corpus_folder
from keras_unidrop.data.batching.row_store import BlockWriter, Bucket, Corpus
from keras_unidrop.data.dropout import TokenDropper
from keras_unidrop.data.examples import Examples, as_list
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.subword_dropout import SubwordSplitter
from keras_unidrop.data.tokenization.classifier_inputs import (
    SHORTEST_MAX_LENGTH,
    AnyTokenizer,
    encode_texts,
    model_inputs,
)
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

_READ_EXAMPLES = 4096


def classification_dataset(
    examples: tf.data.Dataset,
    tokenizer: AnyTokenizer,
    labels: Sequence[str] | None,
    *,
    unidrop: UniDropConfig | None = None,
    batch_size: int = 32,
    max_length: int = 128,
    shuffle: bool = True,
    seed: int = 0,
    cache_dir: PathLike | None = None,
) -> tf.data.Dataset:
    """Returns `(inputs, labels)` batches in at most three shapes, newly ordered in each pass.

    Every example is in each pass exactly once. Rows of pure padding fill each shape's last
    batch, and the classifier leaves them out. The result has `translation_dataset`'s `seek`.

    Args:
        examples: A finite dataset of `(text, label)` or `((text, text), label)`.
        tokenizer: A `Tokenizer` or a `PretrainedTokenizer`.
        labels: The classes' names, as from `label_names`, or `None` for scores.
        unidrop: The model's config. With `None`, as for validation, no words are dropped.
        batch_size: The examples in a batch, over all replicas.
        max_length: Longer examples are cut to so many ids, and counted in the log.
        shuffle: Whether to shuffle.
        seed: Decides the order and the noise of every pass.
        cache_dir: Where to keep the ids. By default, in a temporary folder.

    Example:

    ```python
    examples = tf.data.Dataset.from_tensor_slices((["A fine film.", "Dull."], ["good", "bad"]))
    tokenizer = ud.data.Tokenizer.train(examples)
    train = ud.data.classification_dataset(examples, tokenizer, ud.data.label_names(examples))
    ```
    """
    checks.check_integer("batch_size", batch_size)
    checks.check_integer("max_length", max_length, minimum=SHORTEST_MAX_LENGTH, maximum=4096)
    checks.check_integer("seed", seed, minimum=0)
    check_clean("examples", examples)
    rows = as_list(examples)
    targets = encode_labels([label for _, label in rows], labels)
    framing = tokenizer.framing
    dropper = TokenDropper.of(unidrop, tokenizer)
    splitter = SubwordSplitter.of(unidrop, tokenizer)

    def make_element(ids: tf.Tensor, target: tf.Tensor, noise_seed: tf.Tensor) -> tuple:
        # The corpus pads with 0 and holds each id plus one, as 0 may be a real id here.
        ids = tf.where(ids == 0, framing.padding, ids - 1)
        if dropper is not None:
            ids = dropper.drop_from_rows(ids, model_inputs(ids, framing)["type_ids"], noise_seed)
        if splitter is not None:
            ids = splitter.split_rows(ids, fold_in(noise_seed, 1))
        return model_inputs(ids, framing), tf.bitcast(target[:, 0], targets.dtype)

    folder = corpus_folder(
        cache_dir,
        lambda: (rows, labels, tokenizer.proto, batch_size, max_length),
        lambda partial: _write(partial, rows, targets, tokenizer, batch_size, max_length),
    )
    pipeline = Pipeline(folder, make_element, dropper, splitter, shuffle, seed)
    _report(pipeline.corpus)
    return pipeline.seek()


def _write(
    folder: Path,
    rows: Examples,
    targets: np.ndarray,
    tokenizer: AnyTokenizer,
    batch_size: int,
    max_length: int,
) -> None:
    # A file is often sorted by label, and each block on disk should be a fair sample.
    order = np.random.default_rng(0).permutation(len(rows))
    ids, lengths, cut = [], [], 0
    for start in range(0, len(rows), _READ_EXAMPLES):
        sides = zip(*(rows[i][0] for i in order[start : start + _READ_EXAMPLES]), strict=True)
        framed, was_cut = encode_texts(tokenizer, [tf.constant(side) for side in sides], max_length)
        ids.append(framed.values.numpy() + 1)
        lengths.append(framed.row_lengths().numpy())
        cut += int(tf.math.count_nonzero(was_cut))
    texts = packing.Side(np.concatenate(ids), np.concatenate(lengths))
    widths = packing.bucket_widths(texts.lengths, batch_size)
    folder.mkdir()
    writers = []
    for index, width in enumerate(widths):
        chosen = np.searchsorted(widths, texts.lengths) == index
        table = packing.fill_rows(texts.select(chosen), np.arange(chosen.sum()), width)
        writers.append(
            BlockWriter(folder, Bucket(f"{index}-", packing.Shape(batch_size, width, 1)))
        )
        writers[-1].add(np.hstack([table, targets[order][chosen].view("<i4")[:, None]]))
    Corpus(
        buckets=[writer.close() for writer in writers],
        pairs=len(rows),
        blank=0,
        overlong=cut,
        length_limit=max_length,
        target_tokens=len(rows),
        checksum="".join(writer.checksum.hexdigest() for writer in writers),
    ).write_index(folder)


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
