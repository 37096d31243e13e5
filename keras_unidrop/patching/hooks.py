"""Hooking the layers of `dropout/` to a plan's sites, without changing a class or a weight."""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from keras_unidrop import layers
from keras_unidrop.dropout.layer_drop import RandomSkip, change_first
from keras_unidrop.dropout.noise import NoiseLayer, site_seed
from keras_unidrop.dropout.vocabulary import Vocabulary
from keras_unidrop.patching.parts import Layer, attention_layout, part, walk
from keras_unidrop.patching.plan import Plan, Site
from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.typing import Tensor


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


class _SkipBlock(RandomSkip):
    """LayerDrop after a block has run. As a layer's call, it keeps the outputs' Keras mask."""

    def call(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        return self.choose(self.draw(), outputs, inputs)


class AppliedNoise:
    """The hooks of one call to `apply`, which `remove` takes off again."""

    def __init__(
        self, model: keras.Model, plan: Plan, special_ids: Vocabulary, seed: int | None
    ) -> None:
        self.model = model
        self.plan = plan
        self._special_ids = special_ids
        self._hooks: list[Hooks] = []
        self._seeds: list[tuple[Layer, keras.random.SeedGenerator]] = []
        # Every layer that holds others passes on whether this is training.
        for layer in walk(model):
            if keras_internals.sublayers(layer):
                self.hooks(layer)
        by_place = {
            "input": self._on_input,
            "output": self._on_output,
            "heads": self._on_heads,
            "block": self._on_block,
            "tokens": self._on_tokens,
        }
        for index, site in enumerate(plan.sites):
            if site.added_rate > 0:
                options = {"seed": site_seed(seed, str(index)), "autocast": False}
                noise = by_place[site.place](site, **options)
                # With the layer's state, the counter is updated on JAX and saved by `Checkpoint`.
                keras_internals.seed_generators(site.layer).append(noise.seed_generator)
                self._seeds.append((site.layer, noise.seed_generator))
        self._forget_traces()

    def hooks(self, layer: Layer) -> Hooks:
        """Returns a layer's hooks, which it gets now if it has none."""
        if (found := hooks_on(layer)) is None:
            self._hooks.append(found := Hooks(layer, self))
        return found

    def remove(self) -> None:
        """Leaves the model as it was, but for its weights' values."""
        for hooks in self._hooks:
            hooks.remove()
        for layer, generator in self._seeds:
            keras_internals.seed_generators(layer).remove(generator)
        self._forget_traces()

    def _forget_traces(self) -> None:
        for layer in walk(self.model):
            if isinstance(layer, keras.Model):
                keras_internals.forget_traced_functions(layer)

    def _on_input(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.FeatureDropout(site.added_rate, **options)
        # A tied table also embeds ids, and is the head only when it is called in reverse.
        is_table = isinstance(site.layer, keras.layers.Embedding | layers.TiedEmbedding)

        def hook(call: Call) -> None:
            if not is_table or call.arguments.get("reverse"):
                name = call.first_name
                call.arguments[name] = dropout(call.arguments[name], training=True)

        self.hooks(site.layer).before.append(hook)
        return dropout

    def _on_output(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.FeatureDropout(site.added_rate, **options)
        self.hooks(site.layer).after.append(lambda call, outputs: dropout(outputs, training=True))
        layout = attention_layout(site.detail)
        if layout and (switch := layout.fused_unless) and not site.own_rate:
            self.hooks(site.detail).around.append(lambda: _above_zero(site.detail, switch))
        return dropout

    def _on_heads(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.DropHead(site.added_rate, self.plan.rates.head_schedule, **options)
        layout = attention_layout(site.detail)
        heads = part(site.detail, layout.num_heads if layout else None)

        def hook(call: Call) -> None:
            inputs = call.arguments[call.first_name]  # (batch, ..., heads, head_dim), or merged
            width = inputs.shape[-1] // (heads if len(inputs.shape) == 3 else 1)
            shape = ops.shape(inputs)
            dropped = dropout(ops.reshape(inputs, (shape[0], -1, heads, width)), training=True)
            call.arguments[call.first_name] = ops.reshape(dropped, shape)

        self.hooks(site.layer).before.append(hook)
        return dropout

    def _on_block(self, site: Site, **options: Any) -> NoiseLayer:
        skip = _SkipBlock(site.added_rate, **options)
        skip.built = True
        (entry, position), name = site.detail.entry, self.plan.structure.name(site.layer)

        def keep_inputs(call: Call) -> None:
            call.shared[id(skip)] = _tensors_of(call)[position:]

        def rule_out_context(call: Call) -> None:
            # A decoder may take the encoder's output first. That is what it attends to.
            query, *others = _tensors_of(call)
            context = {id(tensor) for tensor in others if tensor is not query}
            candidates = call.shared.get(id(skip), [])
            call.shared[id(skip)] = [t for t in candidates if id(t) not in context] or candidates

        def choose(call: Call, outputs: Any) -> Any:
            inputs = call.shared.pop(id(skip))[0]
            return change_first(outputs, lambda first: skip(first, inputs), inputs, name)

        self.hooks(entry).before.append(keep_inputs)
        if entry is site.layer and len(site.detail.attentions) > 1:
            for attention in site.detail.attentions:
                self.hooks(attention).before.append(rule_out_context)
        self.hooks(site.detail.exit).after.append(choose)
        return skip

    def _on_tokens(self, site: Site, **options: Any) -> NoiseLayer:
        rates, special = self.plan.rates, self._special_ids
        starts = special.word_starts if rates.whole_words else None
        dropout = layers.WordDropout(
            rates.sequence_keep, rates.token, special.protected, starts, **options
        )
        has_sides = self.plan.structure.is_encoder_decoder
        sides = self.plan.structure.embedding_sides or ["source", "target"]
        fixed_side = self.plan.structure.fixed_sides.get(id(site.layer))

        def hook(call: Call, outputs: Tensor) -> Tensor:
            if call.arguments.get("reverse"):
                return outputs
            # One table may serve both sides, so they are told apart by the order of the calls.
            earlier = call.shared.get("embedded", 0)
            call.shared["embedded"] = earlier + 1
            side = fixed_side or sides[min(earlier, len(sides) - 1)]
            if has_sides and rates.data_side not in (side, "both"):
                return outputs
            ids = ops.cast(call.arguments[call.first_name], "int32")
            return dropout(outputs, ids, training=True)

        self.hooks(site.layer).after.append(hook)
        return dropout


@contextlib.contextmanager
def _above_zero(layer: Layer, attribute: str) -> Iterator[None]:
    """Makes Keras's attention compute its weights. Its own `Dropout` layer keeps the rate of 0."""
    before = layer.__dict__[attribute]
    layer.__dict__[attribute] = 1.0
    try:
        yield
    finally:
        layer.__dict__[attribute] = before


def _tensors_of(call: Call) -> list[Tensor]:
    return [
        value for value in keras.tree.flatten([*call.arguments.values()]) if ops.is_tensor(value)
    ]
