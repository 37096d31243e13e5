"""Running code before and after one layer's `call`, without changing its class or its weights."""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from keras_unidrop.patching.parts import Layer
from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.context import set_within


@dataclasses.dataclass
class Call:
    """One call of a layer in training.

    Attributes:
        arguments: Its arguments by name, which a hook may change.
        shared: A place for hooks to leave things, for as long as the outermost call lasts.
    """

    arguments: dict[str, Any]
    shared: dict[Any, Any]

    @property
    def first_name(self) -> str:
        """The name of the first argument."""
        return next(iter(self.arguments))


# Whether the innermost call is in training, what its hooks share, and which hooks it belongs to.
_current: contextvars.ContextVar[tuple[bool, dict, Any] | None] = contextvars.ContextVar(
    "call", default=None
)


class Hooks:
    """Wraps a layer's `call` on the instance. Outside training, it only passes the call on.

    Attributes:
        owner: Who put the hooks there.
        before: Each takes the `Call`.
        after: Each takes the `Call` and the outputs, and returns the outputs.
        around: Each returns a context to make the call in.
    """

    def __init__(self, layer: Layer, owner: Any) -> None:
        self.owner = owner
        self.before: list[Callable[[Call], None]] = []
        self.after: list[Callable[[Call, Any], Any]] = []
        self.around: list[Callable[[], contextlib.AbstractContextManager]] = []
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
            training, shared, innermost = _current.get() or (False, {}, None)
            if innermost is self:  # One of the layer's call methods calls another.
                return method(*args, **kwargs)
            # Keras passes `training` only to layers that name it. The others go by its context,
            # as their own dropouts do, or else by their caller.
            told = kwargs.get("training")
            if told is None and innermost is not None:
                told = keras_internals.training_in_context(self._layer)
            training = training if told is None else bool(told)
            with set_within(_current, (training, shared, self)):
                if training and (self.before or self.after or self.around):
                    return self._call_in_training(method, args, kwargs, shared)
                return method(*args, **kwargs)

        return wrapped

    def _call_in_training(self, method: Callable, args: tuple, kwargs: dict, shared: dict) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        call = Call(bound.arguments, shared)
        for hook in self.before:
            hook(call)
        with contextlib.ExitStack() as stack:
            for context in self.around:
                stack.enter_context(context())
            outputs = method(*bound.args, **bound.kwargs)
        for change in self.after:
            outputs = change(call, outputs)
        return outputs


def hooks_on(layer: Layer) -> Hooks | None:
    """Returns a layer's hooks, if it has any."""
    return vars(layer).get("_unidrop_hooks")
