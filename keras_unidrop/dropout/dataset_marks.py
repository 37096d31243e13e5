"""How a model learns that a dataset went through our word dropout.

The mark is an entry in the dataset's options, which `tf.data` hands down through every later
transformation.
"""

import sys
import warnings
from typing import Any

_WORD_DROPOUT = "keras_unidrop.word_dropout"
_SUBWORD_DROPOUT = "keras_unidrop.subword_dropout"


def mark_word_dropout(dataset: Any) -> Any:
    """Returns the dataset with the mark of word dropout."""
    return _mark(dataset, _WORD_DROPOUT)


def mark_subword_dropout(dataset: Any) -> Any:
    """Returns the dataset with the mark of subword dropout."""
    return _mark(dataset, _SUBWORD_DROPOUT)


def has_word_dropout(data: Any) -> bool | None:
    """Whether `data` has the mark. `None` for a distributed dataset, which hides its options."""
    return _has(data, _WORD_DROPOUT)


def has_subword_dropout(data: Any) -> bool | None:
    """Whether `data` has the mark of subword dropout, or `None` if it hides its options."""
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


class DataDropoutCheck:
    """Warns once if a model's data dropout would be missing or doubled. Call it with the data."""

    def __init__(self, rates: Any) -> None:
        self.rates = rates
        self._has_warned = False

    def __call__(self, data: Any) -> None:
        if not self._has_warned and (problem := self._problem(data)):
            self._has_warned = True
            warnings.warn(problem, stacklevel=3)

    def _problem(self, data: Any) -> str | None:
        marked = has_word_dropout(data)
        if marked is None:
            return None
        if self.rates.deletes_tokens and not marked:
            return (
                'The model\'s config says data_mode="delete", but the training data did not go '
                "through keras_unidrop's word dropout, so there is no data dropout. Either give "
                "the rates to keras_unidrop.data's translation_dataset, classification_dataset or "
                'word_dropout, or let the model do it, with UniDropConfig(data_mode="blank").'
            )
        if self.rates.blanks_tokens and marked:
            return (
                "Data dropout is applied twice: the pipeline deletes tokens and the model blanks "
                "them. Give both the same UniDropConfig."
            )
        if self.rates.subword and not has_subword_dropout(data):
            return (
                "The model's config has subword dropout, but the training data has none. Give the "
                "rates to keras_unidrop.data's translation_dataset or classification_dataset."
            )
        return None
