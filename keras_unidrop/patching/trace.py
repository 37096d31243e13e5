"""Watching one forward pass: which layers ran, and whose output reached whose input.

Between two layers lies arithmetic that nobody reports, such as a residual sum. To see through it,
the enclosing layer is run again with recorded answers in place of the layers inside it, and with
one of those answers spoilt by NaN. Wherever the NaN turns up, that answer flows. This works alike
on every backend and for any way of writing a model, and costs little, as no layer computes twice.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop import layers
from keras_unidrop.patching.interception import intercepting
from keras_unidrop.patching.parts import Layer
from keras_unidrop.utils.typing import Tensor


@dataclasses.dataclass(eq=False, repr=False)
class Value:
    """A tensor at one place. It comes from a `step`, or by arithmetic from other values."""

    tensor: Tensor
    sources: list["Value"] = dataclasses.field(default_factory=list)
    step: "Call | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The tensor's shape."""
        return tuple(self.tensor.shape)

    @property
    def is_float(self) -> bool:
        """Whether the tensor holds floats."""
        return _dtype(self.tensor) == "float"

    def steps(self) -> list["Call"]:
        """Returns the steps that it comes from directly."""
        return [value.step for value in closure([self], lambda v: v.sources) if value.step]


@dataclasses.dataclass(eq=False, repr=False)
class Call:
    """One call of a layer, an operation or a function. One without `children` is a step.

    Attributes:
        kind: "map" for a linear map or a convolution, "table" for an embedding, "softmax",
            "dropout", "input" for one of the model's inputs, or else "other".
        layer: `None` for a function.
        training: Whether it ran in training mode, in which alone a dropout acts.
        arguments: Those of the layer's `call`, by name.
        result: What it returned.
        rate: For a dropout, the rate at which it acted.
        softmaxes_before: How many softmax functions had run when it began.
        sources: For a step, the steps that it reads. `users` are those that read it.
    """

    kind: str
    layer: Layer
    parent: "Call | None"
    training: bool = True
    inputs: list[Value] = dataclasses.field(default_factory=list)
    outputs: list[Value] = dataclasses.field(default_factory=list)
    children: list["Call"] = dataclasses.field(default_factory=list)
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    result: Any = None
    rate: float = 0.0
    softmaxes_before: int = 0
    sources: list["Call"] = dataclasses.field(default_factory=list)
    users: list["Call"] = dataclasses.field(default_factory=list)

    @property
    def softmax_number(self) -> int:
        """For a softmax function, how many ran before it within its caller."""
        return self.softmaxes_before - next(self.parents()).softmaxes_before

    def walk(self) -> Iterator["Call"]:
        """Yields this call and all inside it, in the order in which they began."""
        yield self
        for child in self.children:
            yield from child.walk()

    def calls_of(self, *layers: Layer) -> list["Call"]:
        """Returns the calls of these layers, among this call and all inside it."""
        return [call for call in self.walk() if any(call.layer is layer for layer in layers)]

    def parents(self) -> Iterator["Call"]:
        """Yields the calls around this one, from the inside out."""
        if self.parent:
            yield self.parent
            yield from self.parent.parents()


def closure(start: Iterable[Any], neighbours: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Returns all that can be reached from `start`, which is included."""
    found = list(seen := dict.fromkeys(start))
    for each in found:
        for other in neighbours(each):
            if other not in seen:
                seen[other] = None
                found.append(other)
    return found


_ENDS = ("map", "table", "softmax", "input")


def origins(steps: Iterable[Call], ends: tuple[str, ...] = _ENDS) -> list[Call]:
    """Goes back from some steps, past norms and the like, to maps, tables, softmaxes and inputs."""
    passed = closure(steps, lambda step: () if step.kind in ends else step.sources)
    return [step for step in passed if step.kind in ends]


def readers(step: Call) -> list[Call]:
    """Goes forward from a step, as `origins` goes back."""
    passed = closure(step.users, lambda each: () if each.kind in _ENDS else each.users)
    return [each for each in passed if each.kind in _ENDS]


def ancestors(steps: Iterable[Call]) -> set[Call]:
    """Returns the steps, and all that they depend on."""
    return set(closure(steps, lambda step: step.sources))


def watch(model: keras.Model, arguments: tuple) -> Call:
    """Runs the model in training mode, and returns that call. No variable changes."""
    watcher = _Watcher()
    with keras.StatelessScope(), intercepting(watcher.handle, layer_calls=True):
        model(*arguments, training=True)
    root = watcher.outside.children[0]
    root.parent = None
    for value in root.inputs:
        value.step = Call("input", None, None, outputs=[value])
    for step in root.walk():
        if not step.children:
            # Masks and positions steer a layer. What it works on are its floats, if it has any.
            read = [value for value in step.inputs if value.is_float] or step.inputs
            step.sources = [*dict.fromkeys(each for value in read for each in value.steps())]
            for source in step.sources:
                source.users.append(step)
    return root


def _tensors(structure: Any) -> list[Tensor]:
    return [each for each in keras.tree.flatten(structure) if ops.is_tensor(each)]


def _dtype(tensor: Tensor) -> str:
    name = str(tensor.dtype)
    return "float" if "float" in name else "int" if "int" in name else "other"


def _kind_of(layer: Layer, keywords: dict[str, Any]) -> str:
    if isinstance(layer, keras.layers.Embedding | layers.TiedEmbedding):
        return "map" if keywords.get("reverse") else "table"
    if isinstance(layer, keras.layers.Dropout | layers.FeatureDropout):
        return "dropout"
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    is_wrapper = isinstance(layer, keras.layers.TimeDistributed)  # It runs its layer unseen.
    kernel = getattr(layer.layer if is_wrapper else layer, "kernel", None)
    return "map" if len(getattr(kernel, "shape", ())) > 1 else "other"


class _Spoil(keras.layers.Layer):
    """Makes floats NaN and changes integers. As a layer, it lets a Keras mask through."""

    def __init__(self) -> None:
        super().__init__(autocast=False, name="spoil")
        self.supports_masking = self.built = True

    def call(self, tensor: Tensor) -> Tensor:
        if _dtype(tensor) == "float":
            return tensor * float("nan")
        return ops.cast(ops.equal(tensor, 0), tensor.dtype)


class _Watcher:
    def __init__(self) -> None:
        self.outside = self._running = Call("other", None, None)
        self._softmaxes = 0
        self._spoil = _Spoil()
        self._instead: Callable | None = None  # What answers calls while they are not recorded.

    def handle(self, kind: str, function: Callable, args: tuple, kwargs: dict) -> Any:
        self._softmaxes += kind == "softmax"
        parent, layer = self._running, args[0] if kind == "layer" else None
        # `keras.ops` makes operations too. Only those of a functional graph can be hooked later.
        is_passing = kind == "layer" and not isinstance(layer, keras.Layer)
        if is_passing and not isinstance(parent.layer, keras.Function):
            return function(*args, **kwargs)
        if self._instead:
            return self._instead(function, args, kwargs)
        call = Call(kind, layer, parent, parent.training)
        call.softmaxes_before = self._softmaxes - (kind == "softmax")
        call.inputs = [Value(tensor) for tensor in _tensors((args, kwargs))]
        self._describe(call, args, kwargs)
        parent.children.append(call)
        # A recurrent layer's cell may run in a compiled loop, whose tensors have no values.
        is_step = call.kind != "other" or isinstance(layer, keras.layers.RNN)
        call.result = self._run(call, _run_through if is_step else None, function, args, kwargs)
        call.outputs = [Value(tensor) for tensor in _tensors(call.result)]
        if call.children:
            self._connect(call, function, args, kwargs)
        else:
            for value in call.outputs:
                value.step = call
        return call.result

    def _describe(self, call: Call, args: tuple, kwargs: dict) -> None:
        if call.layer is None:
            if call.kind == "dropout":
                call.rate = float(args[1] if len(args) > 1 else kwargs["rate"])
            return
        signature = inspect.signature(call.layer.call)
        named = {name: value for name, value in kwargs.items() if name in signature.parameters}
        call.arguments = signature.bind_partial(*args[1:], **named).arguments
        call.kind = _kind_of(call.layer, call.arguments)
        if (told := call.arguments.get("training", kwargs.get("training"))) is not None:
            call.training = bool(told)
        if call.kind == "dropout" and call.training:
            call.rate = call.layer.rate

    def _run(
        self, call: Call, instead: Callable | None, function: Callable, args: tuple, kwargs: dict
    ) -> Any:
        before = self._running, self._instead
        self._running, self._instead = call, instead
        try:
            return function(*args, **kwargs)
        finally:
            self._running, self._instead = before

    def _connect(self, call: Call, *invocation: Any) -> None:
        """Finds the sources of the children's inputs, and of the call's own outputs."""
        at_hand = {id(value.tensor): value for value in call.inputs}
        # A value that is no tensor at hand, its place among all that are read, and its candidates.
        derived: list[tuple[Value, int, dict[int, Value]]] = []
        place = 0
        for read, made in [*((c.inputs, c.outputs) for c in call.children), (call.outputs, [])]:
            for value in read:
                if id(value.tensor) in at_hand:
                    value.sources = [at_hand[id(value.tensor)]]
                elif _dtype(value.tensor) != "other":
                    derived.append((value, place, dict(at_hand)))
                place += 1
            at_hand |= {id(value.tensor): value for value in made}
        # A functional graph passes tensors on as they are, but may convert its inputs.
        is_graph = isinstance(call.layer, keras.Function | keras.Sequential)
        candidates = [*call.inputs, *(v for c in call.children for v in c.outputs if not is_graph)]
        for key, source in {id(value.tensor): value for value in candidates}.items():
            could_flow = [
                (value, place, options[key])
                for value, place, options in derived
                if key in options and (source.is_float or not value.is_float)
            ]
            if could_flow and _dtype(source.tensor) != "other":
                for value, option in self._reached(call, source.tensor, could_flow, *invocation):
                    value.sources.append(option)

    def _reached(
        self, call: Call, source: Tensor, asked: list, function: Callable, *arguments: Any
    ) -> list[tuple[Value, Value]]:
        """Runs a call again with `source` spoilt, and returns those of `asked` that it reaches."""
        softmaxes, children, read = self._softmaxes, iter(call.children), []
        spoilt = self._run(call, _run_through, self._spoil, (source,), {})

        def swapped(structure: Any) -> Any:
            return keras.tree.map_structure(lambda t: spoilt if t is source else t, structure)

        def answer(_: Callable, args: tuple, kwargs: dict) -> Any:
            read.extend(_tensors((args, kwargs)))
            return swapped(next(children).result)

        try:
            (layer, *args), kwargs = arguments
            result = self._run(call, answer, function, (layer, *swapped(args)), swapped(kwargs))
            read.extend(_tensors(result))
            return [(value, own) for value, place, own in asked if _is_spoilt(value, read[place])]
        except Exception:
            # The layer's code may refuse NaN in any way. Then it might flow anywhere.
            return [(value, own) for value, _, own in asked]
        finally:
            self._softmaxes = softmaxes


def _run_through(function: Callable, args: tuple, kwargs: dict) -> Any:
    return function(*args, **kwargs)


def _is_spoilt(recorded: Value, tensor: Tensor) -> bool:
    before, after = ops.convert_to_numpy(recorded.tensor), ops.convert_to_numpy(tensor)
    if recorded.is_float:
        return bool(np.isnan(after).sum() > np.isnan(before).sum())
    return not np.array_equal(before, after)
