"""A classification run's examples: their labels, their weights, and which are held out."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_unidrop.data import label_names
from keras_unidrop.data.class_weights import example_weights, weights_by_name
from keras_unidrop.data.examples import Examples, as_weighted, is_multi_label
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.stratified import choose_held_out
from keras_unidrop.errors import InputError
from keras_unidrop.recipe import classifier
from keras_unidrop.recipe.values import Settings
from keras_unidrop.runs.tasks.sources import read_examples
from keras_unidrop.utils.context import collection_paused

logger = logging.getLogger(__name__)


class Part(NamedTuple):
    """The training or the validation examples, with their weights if they have any."""

    rows: Examples
    weights: np.ndarray | None

    def select(self, is_chosen: np.ndarray) -> "Part":
        rows = [row for row, keep in zip(self.rows, is_chosen.tolist(), strict=True) if keep]
        return Part(rows, None if self.weights is None else self.weights[is_chosen])

    def times(self, by_class: Mapping[str, float]) -> "Part":
        weights = example_weights(self.rows, by_class)
        return Part(self.rows, weights if self.weights is None else weights * self.weights)

    def examples(self) -> Any:
        """Returns it as the public functions take it."""
        if self.weights is None:
            return self.rows
        return *map(list, zip(*self.rows, strict=True)), self.weights


class LabelledData:
    """Reads what the settings name.

    Attributes:
        labels: The labels' names, or `None` for scores.
        multi_label: Whether an example has any number of them.
        pairs: Whether an example has two texts.
        rows: The examples before any are held out.
        holds_out: Whether the validation examples come from the training file.
    """

    @collection_paused()
    def __init__(self, settings: Settings) -> None:
        train, valid = read_examples(settings.section("data"))
        self._all = Part(*as_weighted(train))
        self._valid = None if valid is None else Part(*as_weighted(valid))
        self.rows, self.holds_out = self._all.rows, valid is None
        self.labels = label_names(self.rows, regression=settings["data.regression"])
        self.multi_label, self.pairs = is_multi_label(self.rows), len(self.rows[0][0]) == 2
        self.check_fit(self.rows, "training")
        if self._valid is not None:
            self.check_fit(self._valid.rows, "validation")
        self._class_weight = settings["training.class_weight"]
        if self._class_weight is not None:  # A wrong name is refused before a folder is made.
            weights_by_name(self._class_weight, self.rows, self.labels)
        kind = "names, any number for each example" if self.multi_label else "classes"
        logger.info("The labels are %s.", f"{len(self.labels)} {kind}" if self.labels else "scores")

    def facts(self) -> classifier.Examples:
        """Returns what the recipe goes by."""
        sizes = np.array([len("".join(texts).encode()) for texts, _ in self.rows])
        lengths = float(sizes.sum()), float(np.quantile(sizes, 0.99))
        return classifier.Examples(
            len(sizes), *lengths, self.labels, self.multi_label, self.pairs, self.holds_out
        )

    def check_fit(self, rows: Examples, name: str) -> None:
        """Raises unless a model of the training data can answer these examples."""
        for differs, what in (
            ((len(rows[0][0]) == 2) != self.pairs, "sentence pairs"),
            (is_multi_label(rows) != self.multi_label, "several labels for an example"),
        ):
            if differs:
                raise InputError(f"Only one of the training and the {name} data has {what}.")
        found = {label for _, label in rows}
        names = {name for label in found for name in label} if self.multi_label else found
        encode_labels(sorted(names), self.labels)

    @collection_paused()
    def split(self, **options: Any) -> tuple[Part, Part]:
        """Returns the training and the validation part. `options` are `choose_held_out`'s."""
        train, valid = self._all, self._valid
        if valid is None:
            is_held = choose_held_out(train.rows, **options)
            train, valid = train.select(~is_held), train.select(is_held)
        if self._class_weight is None:
            return train, valid
        # Validation is weighted too, or choosing a checkpoint by it would undo the weights.
        by_class = weights_by_name(self._class_weight, train.rows, self.labels)
        return train.times(by_class), valid.times(by_class)
