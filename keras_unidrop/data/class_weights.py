"""How much each example counts in the loss, by its class."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_unidrop.data.examples import Examples, is_multi_label
from keras_unidrop.data.labels import label_indices
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

ClassWeight = str | Mapping[Any, float]  # "balanced", or weights by the classes' names.


def weights_by_name(
    class_weight: ClassWeight, rows: Examples, labels: Sequence[str] | None
) -> dict[str, float]:
    """Returns each class's weight. "balanced" gives all classes in `rows` an equal total."""
    given = checks.check_class_weight("class_weight", class_weight)
    if labels is None:
        raise InputError("The labels are scores, which take no class_weight.")
    if isinstance(given, str):
        found = (label for _, label in rows)
        counts = collections.Counter(
            (name for label in found for name in label) if is_multi_label(rows) else found
        )
        given = {name: counts.total() / (len(counts) * count) for name, count in counts.items()}
    indices = label_indices(given, labels)
    for name in given.keys() - indices.keys():
        raise InputError(
            f"class_weight names {name!r}, which is not one of the labels: "
            f"{', '.join(map(repr, labels[:20]))}{', ...' * (len(labels) > 20)}."
        )
    return dict.fromkeys(labels, 1.0) | {labels[indices[name]]: given[name] for name in given}


def example_weights(rows: Examples, by_name: Mapping[str, float]) -> np.ndarray:
    """Returns the weight of each example's class, or the mean over its several labels."""
    labels = [label if isinstance(label, tuple) else (label,) for _, label in rows]
    weights = [*by_name.values()]
    indices = label_indices({name for label in labels for name in label}, [*by_name])
    means = (sum(weights[indices[name]] for name in x) / len(x) if x else 1 for x in labels)
    return np.fromiter(means, "float32")
