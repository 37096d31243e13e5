"""How a model learns that a dataset went through our word dropout.

The mark is an entry in the dataset's options, which `tf.data` hands down through every later
transformation.
"""

import sys
from typing import Any

_WORD_DROPOUT = "keras_unidrop.word_dropout"
_SUBWORD_DROPOUT = "keras_unidrop.subword_dropout"


def mark_word_dropout(dataset: Any) -> Any:
    """Returns the dataset with the mark."""
    return _mark(dataset, _WORD_DROPOUT)


def mark_subword_dropout(dataset: Any) -> Any:
    """Returns the dataset with the mark of subword dropout."""
    return _mark(dataset, _SUBWORD_DROPOUT)


def has_word_dropout(data: Any) -> bool | None:
    """Whether `data` has the mark. `None` for a distributed dataset, which hides its options."""
    return _has(data, _WORD_DROPOUT)


def has_subword_dropout(data: Any) -> bool | None:
    """The same for subword dropout."""
    return _has(data, _SUBWORD_DROPOUT)


def _mark(dataset: Any, mark: str) -> Any:
    options = type(dataset.options())()
    options.framework_type = [*{*(dataset.options().framework_type or []), mark}]
    return dataset.with_options(options)


def _has(data: Any, mark: str) -> bool | None:
    tf = sys.modules.get("tensorflow")
    if tf is not None and isinstance(data, tf.data.Dataset):
        return mark in (data.options().framework_type or [])
    if tf is not None and isinstance(data, tf.distribute.DistributedDataset):
        return None
    return False
