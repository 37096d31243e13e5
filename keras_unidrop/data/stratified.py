"""A validation set for labelled text that comes without one."""

import collections
import logging
import random
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.examples import Examples, as_dataset, as_scores, as_weighted, is_multi_label
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)


def stratified_split(
    examples: Any, share: float = 0.1, seed: int = 0, *, by_text: bool = True
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Returns a training and a validation set, with each label in like proportion in both.

    Each label keeps at least one example for training. Scores are split evenly over their range.

    Args:
        examples: Labelled text, as from `read_labelled`, or as a list, an array or a DataFrame.
        share: The part to hold out.
        seed: Another seed holds out other examples.
        by_text: Whether examples that share a text, in any letter case and spacing, stay on one
            side. Otherwise a repeated text makes validation look better than it is.
    """
    rows, weights = as_weighted(examples)
    is_held = choose_held_out(rows, share, seed, by_text)
    train, valid = (
        as_dataset([rows[i] for i in chosen], None if weights is None else weights[chosen])
        for chosen in (np.flatnonzero(~is_held), np.flatnonzero(is_held))
    )
    return train, valid


def choose_held_out(
    rows: Examples, share: float = 0.1, seed: int = 0, by_text: bool = True
) -> np.ndarray:
    """Returns for each example whether `stratified_split` holds it out."""
    checks.check_rate("share", share)
    if not checks.check_flag("by_text", by_text):
        is_held = _hold_groups(rows, np.arange(len(rows)), share, seed)
    elif len(rows[0][0]) == 1:
        is_held = _hold_groups(rows, _numbered(_key(text) for (text,), _ in rows), share, seed)
    else:
        is_held = _hold_pairs(rows, share, seed)
    if is_held.all() or not is_held.any():
        raise InputError(
            f"{len(rows)} examples are too few, or have too few different texts, to hold some "
            "out. Pass --valid."
        )
    logger.info("Held out %d of %d examples for validation, stratified.", is_held.sum(), len(rows))
    return is_held


def _key(text: str) -> str:
    return " ".join(text.casefold().split())


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Gives equal keys one number, counting from 0 in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _hold_pairs(rows: Examples, share: float, seed: int) -> np.ndarray:
    """Keeps pairs together that are linked by their texts, unless that links nearly all."""
    from scipy import sparse  # It is slow to import.

    first, second = _numbered(_key(text) for texts, _ in rows for text in texts).reshape(-1, 2).T
    links = sparse.coo_array((np.ones(len(rows)), (first, second)), shape=(2 * len(rows),) * 2)
    _, components = sparse.csgraph.connected_components(links, directed=False)
    is_held = _hold_groups(rows, _numbered(components[first].tolist()), share, seed)
    if is_held.sum() >= share * len(rows) / 2:
        return is_held
    logger.warning(
        "Most pairs are linked by shared texts, so a held-out pair may have one of its texts in "
        "training, though never both in one pair."
    )
    whole_pairs = np.sort([first, second], axis=0).T.tolist()
    return _hold_groups(rows, _numbered(map(tuple, whole_pairs)), share, seed)


def _hold_groups(rows: Examples, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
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
    seen = held = 0
    for group in order:
        size = sizes[group]
        seen += size
        if held + size // 2 >= round(seen * share) or size > largest:
            continue
        indices = members[starts[group] : starts[group + 1]]
        taken = classes(indices.tolist())
        if not are_classes or all(left[name] > count for name, count in taken.items()):
            is_held[indices] = True
            left.subtract(taken)
            held += size
    return is_held
