"""A validation set for labelled text that comes without one."""

import collections
import functools
import logging
import random
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.examples import Examples, as_dataset, as_scores, as_weighted, is_multi_label
from keras_unidrop.data.holdout import SeenTexts, TextKey, fingerprints, text_key
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)


def stratified_split(
    examples: Any, share: float = 0.1, seed: int = 0
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Returns a training and a validation set, with each label in like proportion in both.

    Each label keeps at least one example for training. Scores are split evenly over their range.
    Examples that share a text, in any letter case and spacing, stay on one side.

    Args:
        examples: Labelled text, as from `read_labelled`, or as a list, an array or a DataFrame.
        share: The part to hold out.
        seed: Another seed holds out other examples.
    """
    rows, weights = as_weighted(examples)
    is_held = choose_held_out(rows, share, seed)
    train, valid = (
        as_dataset([rows[i] for i in chosen], None if weights is None else weights[chosen])
        for chosen in (np.flatnonzero(~is_held), np.flatnonzero(is_held))
    )
    return train, valid


def example_fingerprints(rows: Examples) -> np.ndarray:
    """Returns a hash of each example's text, or of its two in either order."""
    return fingerprints("\n".join(sorted(map(text_key, texts))) for texts, _ in rows)


def _more_varied_column(texts: np.ndarray) -> list[list[int]]:
    """Beside questions, say, a few topics are shared as classes are."""
    return texts[:, [np.argmax([len(np.unique(column)) for column in texts.T])]].tolist()


def choose_held_out(
    rows: Examples,
    share: float = 0.1,
    seed: int = 0,
    key: TextKey = text_key,
    seen: SeenTexts | None = None,
    linked_by: Callable[[np.ndarray], list[list[int]]] = _more_varied_column,
) -> np.ndarray:
    """Returns for each example whether `stratified_split` holds it out.

    What an earlier run has `seen` stays on the side where it was. Where shared texts link most
    pairs, `linked_by` returns the part of each pair that is still kept on one side.
    """
    checks.check_rate("share", share)
    was_trained = was_held = np.zeros(len(rows), bool)
    if seen is not None:
        was_trained, was_held = seen.find(example_fingerprints(rows))
    texts = _numbered(key(text) for own, _ in rows for text in own).reshape(len(rows), -1)
    hold = functools.partial(_hold_groups, rows, share, seed, was_trained, was_held)
    is_held = hold(texts[:, 0] if texts.shape[1] == 1 else _linked_pairs(texts))
    if texts.shape[1] == 2 and is_held.sum() < share * (~was_trained).sum() / 2:
        logger.info("Most pairs are linked by shared texts, so not all can be kept apart.")
        is_held = hold(_numbered(map(tuple, linked_by(texts))))
    if was_trained.any() and not is_held.any():
        raise InputError(
            f"The model has trained on {was_trained.sum()} of these {len(rows)} examples, which "
            "leaves too few to hold some out for validation. Add new ones, or pass --valid."
        )
    if is_held.all() or not is_held.any():
        raise InputError(
            f"{len(rows)} examples are too few, or have too few different texts, to hold some "
            "out. Pass --valid."
        )
    logger.info("Held out %d of %d examples for validation, stratified.", is_held.sum(), len(rows))
    return is_held


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Gives equal keys one number, counting from 0 in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _linked_pairs(texts: np.ndarray) -> np.ndarray:
    """Gives one number to all pairs that are linked by shared texts."""
    from scipy import sparse  # It is slow to import.

    links = sparse.coo_array((np.ones(len(texts)), tuple(texts.T)), shape=(texts.size,) * 2)
    _, components = sparse.csgraph.connected_components(links, directed=False)
    return _numbered(components[texts[:, 0]].tolist())


def _hold_groups(
    rows: Examples,
    share: float,
    seed: int,
    was_trained: np.ndarray,
    was_held: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray:
    """Walks through the groups in the order of their labels, and holds out every so many."""
    members = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[members], np.arange(groups.max() + 2))
    sizes = np.diff(starts).tolist()
    is_multi = is_multi_label(rows)

    def classes(indices: Iterable[int]) -> collections.Counter:
        labels = (rows[index][1] for index in indices)
        return collections.Counter((n for label in labels for n in label) if is_multi else labels)

    left = classes(range(len(rows)))
    scores = None if is_multi else as_scores([*left])
    are_classes = scores is None or all(score.is_integer() for score in scores)
    keys = [rows[index][1] for index in members[starts[:-1]].tolist()]
    if is_multi:  # The rarest label is the one most at risk of an uneven split.
        keys = [min(((left[name], name) for name in label), default=(0, "")) for label in keys]
    elif scores is not None:
        keys = list(map(dict(zip(left, scores, strict=True)).get, keys))
    order = random.Random(seed).sample(range(len(sizes)), len(sizes))
    order.sort(key=keys.__getitem__)

    is_held = np.zeros(len(rows), bool)
    # One text that is repeated very often would be most of the validation set.
    largest = max(share * len(rows) / 2, min(sizes), np.median(sizes))
    has_trained, has_held = (np.bincount(groups, own).tolist() for own in (was_trained, was_held))
    passed = held = 0  # Both count only the examples that are new.
    for group in order:
        if has_trained[group]:
            continue
        new = 0 if has_held[group] else sizes[group]
        passed += new
        if new and (held + new // 2 >= round(passed * share) or new > largest):
            continue
        indices = members[starts[group] : starts[group + 1]]
        taken = classes(indices.tolist())
        if not are_classes or all(left[name] > count for name, count in taken.items()):
            is_held[indices] = True
            left.subtract(taken)
            held += new
    return is_held
