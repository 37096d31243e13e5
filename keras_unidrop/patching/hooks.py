"""Running code around a layer's `call`, without changing a class or a weight."""

import collections
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from keras_unidrop.dropout.noise import MASK_SOURCE
from keras_unidrop.patching.parts import Layer
from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.context import set_within


@dataclasses.dataclass
class Pass:
    """What the hooks share for as long as the outermost call of a hooked layer lasts.

    Attributes:
        outermost: That layer.
        calls: How often each layer has been called, by its `id`.
        shared: A place for hooks to leave things.
    """

    outermost: Layer
    calls: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    shared: dict[Any, Any] = dataclasses.field(default_factory=dict)


class Invocation(NamedTuple):
    """One call of a layer, as a hook gets it.

    Attributes:
        arguments: Its arguments by name, which a hook may change.
        number: How many calls of this layer came before it in the pass.
        training: False only while `analysis.penalties` sets the dropouts' masks.
    """

    arguments: dict[str, Any]
    number: int
    training: bool
    within: Pass

    @property
    def first_name(self) -> str:
        """The name of the first argument."""
        return next(iter(self.arguments))


# It takes the invocation and a function that goes on with it, and returns the outputs.
Hook = Callable[[Invocation, Callable[[], Any]], Any]

# Whether the innermost call is in training, its pass, and which hooks it belongs to.
_current: ContextVar[tuple[bool, Pass, Any] | None] = ContextVar("call", default=None)
_suspended: ContextVar[bool] = ContextVar("suspended", default=False)


def suspended() -> contextlib.AbstractContextManager:
    """Returns a context in which every model runs as if it had no hooks."""
    return set_within(_suspended, True)


class Hooks:
    """Wraps a layer's `call` on the instance. Outside training, it only passes the call on.

    Attributes:
        owner: Who put the hooks there.
        hooks: The hooks, from the innermost to the outermost.
    """

    def __init__(self, layer: Layer, owner: Any) -> None:
        self.owner = owner
        self.hooks: list[Hook] = []
        self._layer = layer
        self._signature = inspect.signature(layer.call)
        self._earlier: dict[str, Any] = {}
        self.set("_unidrop_hooks", self)
        for name in keras_internals.CALL_METHODS:
            if hasattr(layer, name):
                self.set(name, self._wrap(getattr(layer, name)))

    def set(self, name: str, value: Any) -> None:
        """Sets an attribute of the layer until `remove`, unseen by Keras's tracking and saving."""
        self._earlier.setdefault(name, self._layer.__dict__.get(name))
        self._layer.__dict__[name] = value

    def remove(self) -> None:
        """Leaves the layer as it was."""
        for name, value in self._earlier.items():
            del self._layer.__dict__[name]
            if value is not None:
                self._layer.__dict__[name] = value

    def _wrap(self, method: Callable) -> Callable:
        @functools.wraps(method)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            training, within, innermost = _current.get() or (False, Pass(self._layer), None)
            if innermost is self or _suspended.get():  # One call method may call another.
                return method(*args, **kwargs)
            # Keras passes `training` only to layers that name it. The others go by its context,
            # as their own dropouts do, or else by their caller.
            told = kwargs.get("training")
            if told is None and innermost is not None:
                told = keras_internals.training_in_context(self._layer)
            training = training if told is None else bool(told)
            number = within.calls[id(self._layer)]
            within.calls[id(self._layer)] += 1
            with set_within(_current, (training, within, self)):
                if not self.hooks or not (training or MASK_SOURCE.get()):
                    return method(*args, **kwargs)
                bound = self._signature.bind(*args, **kwargs)
                invocation = Invocation(bound.arguments, number, training, within)
                return _chained(self.hooks, invocation, lambda: method(*bound.args, **bound.kwargs))

        return wrapped


def _chained(hooks: list[Hook], invocation: Invocation, run: Callable[[], Any]) -> Any:
    for hook in hooks:
        run = functools.partial(hook, invocation, run)
    return run()


def hooks_on(layer: Layer) -> Hooks | None:
    """Returns a layer's hooks, if it has any."""
    return vars(layer).get("_unidrop_hooks")
