"""A validation set for labelled text that comes without one."""

import collections
import logging
import random

import tensorflow as tf

from keras_unidrop.data.examples import as_dataset, as_list, as_scores
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)


def stratified_split(
    examples: tf.data.Dataset, share: float = 0.1, seed: int = 0
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Returns a training and a validation set, with each label in like proportion in both.

    Each label keeps at least one example for training. Scores are split evenly over their range.

    Args:
        examples: Labelled text, as from `read_labelled`.
        share: The part to hold out.
        seed: Another seed holds out other examples.
    """
    checks.check_rate("share", share)
    rows = as_list(examples)
    order = random.Random(seed).sample(range(len(rows)), len(rows))
    scores = as_scores([label for _, label in rows])
    order.sort(key=lambda index: rows[index][1] if scores is None else scores[index])
    left = collections.Counter(label for _, label in rows)
    are_classes = scores is None or all(score.is_integer() for score in scores)
    held: set[int] = set()
    for seen, index in enumerate(order, 1):
        if len(held) < round(seen * share) and (left[rows[index][1]] > 1 or not are_classes):
            held.add(index)
            left[rows[index][1]] -= 1
    if not 0 < len(held) < len(rows):
        raise InputError(f"{len(rows)} examples are too few to hold some out. Pass --valid.")
    logger.info("Held out %d of %d examples for validation, stratified.", len(held), len(rows))
    return (
        as_dataset([row for index, row in enumerate(rows) if index not in held]),
        as_dataset([rows[index] for index in sorted(held)]),
    )
