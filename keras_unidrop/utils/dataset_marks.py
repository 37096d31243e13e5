"""How a model learns that a dataset went through our word dropout.

The mark is an entry in the dataset's options, which `tf.data` hands down through every later
transformation.
"""

import sys
from typing import Any

_WORD_DROPOUT = "keras_unidrop.word_dropout"


def mark_word_dropout(dataset: Any) -> Any:
    """Returns the dataset with the mark."""
    options = type(dataset.options())()
    options.framework_type = [_WORD_DROPOUT]
    return dataset.with_options(options)


def has_word_dropout(data: Any) -> bool | None:
    """Whether `data` has the mark. `None` for a distributed dataset, which hides its options."""
    tf = sys.modules.get("tensorflow")
    if tf is not None and isinstance(data, tf.data.Dataset):
        return _WORD_DROPOUT in (data.options().framework_type or [])
    if tf is not None and isinstance(data, tf.distribute.DistributedDataset):
        return None
    return False
