"""Hooking the layers of `dropout/` to a plan's sites."""

import collections
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import keras
from keras import ops

from keras_unidrop import layers
from keras_unidrop.dropout.layer_drop import Gate, RandomSkip, change_first
from keras_unidrop.dropout.noise import NoiseLayer, site_seed
from keras_unidrop.dropout.vocabulary import Vocabulary
from keras_unidrop.patching.blocks import Span
from keras_unidrop.patching.hooks import Hook, Hooks, Invocation, hooks_on
from keras_unidrop.patching.interception import intercepting
from keras_unidrop.patching.parts import Layer, walk
from keras_unidrop.patching.plan import Plan, Site
from keras_unidrop.patching.trace import Call
from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.typing import Tensor

Run = Callable[[], Any]


class _SkipBlock(RandomSkip):
    """LayerDrop after a block has run. As a layer's call, it keeps the outputs' Keras mask."""

    def call(self, outputs: Tensor, inputs: Tensor, keep: Tensor | None = None) -> Tensor:
        if keep is None:
            return self.outside_training(outputs, inputs)
        return self.choose(keep, outputs, inputs)


class AppliedNoise:
    """The hooks of one call to `apply`, which `remove` takes off again. They keep no trace.

    Attributes:
        is_silent: Whether no dropout was added.
        has_acted: Set whenever one acts in training.
    """

    def __init__(
        self, model: keras.Model, plan: Plan, special_ids: Vocabulary, seed: int | None
    ) -> None:
        self.model = model
        self.rates = plan.rates
        self.has_acted = False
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
            "weights": self._on_weights,
            "heads": self._on_heads,
            "block": self._on_block,
            "words": self._on_sequence,
            "positions": self._on_sequence,
            "columns": self._on_columns,
        }
        # LayerDrop comes last, so that its hooks lie around all others.
        for index, site in sorted(enumerate(plan.sites), key=lambda s: s[1].place == "block"):
            if site.added_rate > 0:
                options = {"seed": site_seed(seed, str(index)), "autocast": False}
                generator = by_place[site.place](site, **options).seed_generator
                # With a layer's state, the counter is updated on JAX and saved by `Checkpoint`.
                around = (call.layer for call in (site.calls[0], *site.calls[0].parents()))
                owner = next(layer for layer in around if isinstance(layer, keras.Layer))
                keras_internals.seed_generators(owner).append(generator)
                self._seeds.append((owner, generator))
        for call in plan.retuned:
            self._hook([call], _at_rate(call.layer, call.rate))
        self.is_silent = not self._seeds and not plan.retuned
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

    def _hook(self, calls: Iterable[Call], hook: Hook) -> None:
        """Hooks the calls' layers. Where a layer has other calls too, those are left alone."""
        by_layer = collections.defaultdict(list)
        for call in calls:
            by_layer[id(call.layer)].append(call)
        for own in by_layer.values():
            self.hooks(own[0].layer).hooks.append(self._only(_numbers(own), hook))

    def _only(self, numbers: dict[int, set[int]], hook: Hook) -> Hook:
        def limited(invocation: Invocation, run: Run) -> Any:
            meant = numbers.get(id(invocation.within.outermost))
            if meant is not None and invocation.number not in meant:
                return run()
            self.has_acted |= invocation.training
            return hook(invocation, run)

        return limited

    def _on_input(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.FeatureDropout(site.added_rate, **options)

        def hook(invocation: Invocation, run: Run) -> Any:
            arguments, name = invocation.arguments, invocation.first_name
            arguments[name] = dropout(arguments[name], training=invocation.training)
            return run()

        self._hook(site.calls, hook)
        return dropout

    def _on_output(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.FeatureDropout(site.added_rate, **options)
        self._hook(site.calls, lambda invocation, run: dropout(run(), training=invocation.training))
        return dropout

    def _on_weights(self, site: Site, **options: Any) -> NoiseLayer:
        if site.calls[0].layer is not None:
            return self._on_output(site, **options)
        dropout = layers.FeatureDropout(site.added_rate, **options)
        wanted = site.calls[0].softmax_number

        def hook(invocation: Invocation, run: Run) -> Any:
            numbers = itertools.count()

            def handle(kind: str, function: Callable, args: tuple, kwargs: dict) -> Any:
                result = function(*args, **kwargs)
                is_meant = kind == "softmax" and next(numbers) == wanted
                return dropout(result, training=invocation.training) if is_meant else result

            with intercepting(handle):
                return run()

        self._hook([next(call.parents()) for call in site.calls], hook)
        return dropout

    def _on_heads(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.DropHead(site.added_rate, self.rates.head_schedule, **options)
        heads, seen = site.details[0], site.calls[0]
        is_merged = len(seen.inputs[0].shape) == len(seen.outputs[0].shape)

        def hook(invocation: Invocation, run: Run) -> Any:
            inputs = invocation.arguments[invocation.first_name]
            shape, width = ops.shape(inputs), inputs.shape[-1] // (heads if is_merged else 1)
            split = ops.reshape(inputs, (shape[0], -1, heads, width))
            dropped = dropout(split, training=invocation.training)
            invocation.arguments[invocation.first_name] = ops.reshape(dropped, shape)
            return run()

        self._hook(site.calls, hook)
        return dropout

    def _on_block(self, site: Site, **options: Any) -> NoiseLayer:
        skip, gate = _SkipBlock(site.added_rate, **options), Gate(zeroes=False)
        skip.built = True
        spans: list[Span] = site.details
        (argument, position), name = spans[0].argument, site.where

        def draw(invocation: Invocation) -> Tensor | None:
            shared = invocation.within.shared
            if invocation.training and (id(skip), "keep") not in shared:
                shared[id(skip), "keep"] = skip.draw()
            return shared.get((id(skip), "keep"))

        def isolating(layer: Layer) -> Hook:
            def hook(invocation: Invocation, run: Run) -> Any:
                def run_with(**arguments: Any) -> Any:
                    invocation.arguments.update(arguments)
                    return run()

                if (keep := draw(invocation)) is None:
                    return run()
                return gate.call_isolated(layer, keep, run_with, (), dict(invocation.arguments))

            return hook

        def enter(invocation: Invocation, run: Run) -> Any:
            stream = keras.tree.flatten(invocation.arguments[argument])[position]
            invocation.within.shared[id(skip), "stream"] = stream
            return run()

        def leave(invocation: Invocation, run: Run) -> Any:
            outputs, keep, shared = run(), draw(invocation), invocation.within.shared
            inputs = shared.pop((id(skip), "stream"))
            shared.pop((id(skip), "keep"), None)
            return change_first(outputs, lambda first: skip(first, inputs, keep), inputs, name)

        members = [call for span in spans for call in span.members]
        for layer in {id(call.layer): call.layer for call in members}.values():
            self._hook([call for call in members if call.layer is layer], isolating(layer))
        self._hook([span.entry for span in spans], enter)
        self._hook([span.exit for span in spans], leave)
        return skip

    def _on_sequence(self, site: Site, **options: Any) -> NoiseLayer:
        rates, special, has_ids = self.rates, self._special_ids, site.place == "words"
        starts = special.word_starts if rates.whole_words and has_ids else None
        dropout = layers.WordDropout(
            rates.sequence_keep, rates.token, special.protected, starts, **options
        )

        def hook(invocation: Invocation, run: Run) -> Tensor:
            outputs, ids = run(), None
            shape = ops.shape(outputs)
            if has_ids:
                ids = ops.cast(invocation.arguments[invocation.first_name], "int32")
            if len(shape) == 3:
                return dropout(outputs, ids, training=invocation.training)
            # An image's rows and columns make one sequence.
            ids = None if ids is None else ops.reshape(ids, (shape[0], -1))
            flat = ops.reshape(outputs, (shape[0], -1, shape[-1]))
            return ops.reshape(dropout(flat, ids, training=invocation.training), shape)

        self._hook(site.calls, hook)
        return dropout

    def _on_columns(self, site: Site, **options: Any) -> NoiseLayer:
        dropout = layers.WordDropout(self.rates.sequence_keep, self.rates.token, **options)
        count = len(site.calls)

        def blanking(column: int) -> Hook:
            def hook(invocation: Invocation, run: Run) -> Tensor:
                outputs, shared = run(), invocation.within.shared
                if id(dropout) not in shared:  # One draw serves all columns.
                    ones = ops.ones((ops.shape(outputs)[0], count, 1))
                    shared[id(dropout)] = dropout(ones, training=invocation.training)
                kept = ops.cast(shared[id(dropout)][:, column], outputs.dtype)
                return outputs * ops.reshape(kept, (-1, *[1] * (len(outputs.shape) - 1)))

            return hook

        for column, call in enumerate(site.calls):
            self._hook([call], blanking(column))
        return dropout


def _numbers(calls: list[Call]) -> dict[int, set[int]]:
    """Tells which of a layer's calls these are. It is empty if they are all.

    A `train_step` may call the model's parts one by one, so they are counted within each layer
    around them. The result maps that layer's `id` to their numbers.
    """
    *_, root = calls[0], *calls[0].parents()
    others = [call for call in root.calls_of(calls[0].layer) if call not in calls]
    numbers: dict[int, set[int]] = {}
    for parent in {parent for call in others for parent in call.parents()}:
        inside = parent.calls_of(calls[0].layer)
        meant = {number for number, call in enumerate(inside) if call in calls}
        numbers.setdefault(id(parent.layer), set()).update(meant)
    return numbers


def _at_rate(layer: Layer, rate: float) -> Hook:
    """Returns a hook that runs a `Dropout` at another rate. What the model saves keeps its own."""

    def hook(_: Invocation, run: Run) -> Any:
        before, layer.__dict__["rate"] = layer.rate, rate
        try:
            return run()
        finally:
            layer.__dict__["rate"] = before

    return hook
