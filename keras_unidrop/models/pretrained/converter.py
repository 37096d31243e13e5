"""What the loader needs to know of an architecture."""

import abc
import operator
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.layers.feed_forward import GELU_TANH

_ACTIVATIONS = {
    **{name: name for name in ("gelu", "relu", "silu")},
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), GELU_TANH),
    "swish": "silu",
}


class WeightLink(NamedTuple):
    """A weight's name in the file, our variable for it, and how to turn one into the other.

    Attributes:
        name: `None` for a variable that the original lacks, which is set to zero.
        otherwise: What stands in for a weight that a file may lack: names, or `None` for zeros.
    """

    name: str | None
    variable: keras.Variable
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    otherwise: tuple[str | None, ...] = ()


def links_of(owner: Any, paths: Mapping[str, str], prefix: str = "") -> Iterator[WeightLink]:
    """Links linear maps and norms, given each one's attribute of `owner` by its stored name."""
    for name, path in paths.items():
        scale, *bias = operator.attrgetter(path)(owner).weights
        # PyTorch keeps a linear map as (outputs, inputs). A norm's vector stays as it is.
        yield WeightLink(f"{prefix}{name}.weight", scale, np.transpose)
        yield from (WeightLink(f"{prefix}{name}.bias", each) for each in bias)


def attention_paths(theirs: str, ours: str, names: str) -> dict[str, str]:
    """Returns `links_of`'s paths. `names` lists the query's, key's, value's and output's map."""
    parts = zip(names.split(), ("query", "key", "value", "output"), strict=True)
    return {f"{theirs}.{name}": f"{ours}.{part}_dense" for name, part in parts}


class Converter(abc.ABC):
    """Maps one architecture's Hugging Face config and weights to our layers.

    Args:
        config: The content of `config.json`.
        path: Where that came from, for error messages.

    Attributes:
        kind: The model that it serves: a "classifier", as its encoder, or a "translator".
    """

    kind = "classifier"

    def __init__(self, config: dict[str, Any], path: Path) -> None:
        self.config = config
        self.path = path

    @abc.abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Returns its size and architecture as arguments of our model, or raises."""

    @abc.abstractmethod
    def own_dropouts(self) -> dict[str, float]:
        """Returns the rates that it was pretrained with, as fields of `UniDropConfig`."""

    @abc.abstractmethod
    def weights(self, model: keras.Model) -> Iterator[WeightLink]:
        """Yields a link for each weight of a `Transformer`, or of a classifier's backbone."""

    @abc.abstractmethod
    def standard_name(self, name: str) -> str | None:
        """Returns a stored weight's name as `weights` spells it, or `None` to leave it out."""

    def sizes(self, keys: Mapping[str, str]) -> dict[str, int]:
        """Returns the config's values, given its key for each of our names."""
        if missing := [key for key in keys.values() if not isinstance(self.config.get(key), int)]:
            raise InputError(f"{self.path} lacks {', '.join(missing)}.")
        return {ours: self.config[theirs] for ours, theirs in keys.items()}

    def require(self, **usual: Any) -> None:
        """Refuses other values of these keys, which make a variant that we do not compute."""
        given = {key: self.config[key] for key in usual if self.config.get(key) is not None}
        if unusual := {key: value for key, value in given.items() if value != usual[key]}:
            raise InputError(f"{self.path} is a variant that is not supported: it has {unusual}.")

    def activation(self, name: str) -> str:
        """Returns our name of an activation."""
        if name not in _ACTIVATIONS:
            raise InputError(f"{self.path} has the activation {name!r}, which is not supported.")
        return _ACTIVATIONS[name]
