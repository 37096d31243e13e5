"""What the loader needs to know of an architecture."""

import abc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np


class WeightLink(NamedTuple):
    """A weight's name in the file, our variable for it, and how to turn one into the other.

    A variable that the original lacks has no name, and is set to zero.
    """

    name: str | None
    variable: keras.Variable
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray


class Converter(abc.ABC):
    """Maps one architecture's Hugging Face config and weights to our encoder backbone.

    Args:
        config: The content of `config.json`.
        path: Where that came from, for error messages.
    """

    def __init__(self, config: dict[str, Any], path: Path) -> None:
        self.config = config
        self.path = path

    @abc.abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Returns the backbone's size as arguments of `TransformerClassifier`, or raises."""

    @abc.abstractmethod
    def own_dropouts(self) -> dict[str, float]:
        """Returns the rates that it was pretrained with, as fields of `UniDropConfig`."""

    @abc.abstractmethod
    def weights(self, backbone: keras.Model) -> Iterator[WeightLink]:
        """Yields a link for each of the backbone's weights."""

    @abc.abstractmethod
    def standard_name(self, name: str) -> str | None:
        """Returns a stored weight's name as `weights` spells it, or `None` to leave it out."""
