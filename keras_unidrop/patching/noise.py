"""Hooking the layers of `dropout/` to the sites of a plan."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_unidrop import layers
from keras_unidrop.dropout.layer_drop import RandomSkip, change_first
from keras_unidrop.dropout.noise import NoiseLayer, site_seed
from keras_unidrop.dropout.vocabulary import Vocabulary
from keras_unidrop.patching.hooks import Call, Hooks, hooks_on
from keras_unidrop.patching.layer_tables import attention_layout, part
from keras_unidrop.patching.parts import Layer, walk
from keras_unidrop.patching.plan import Plan, Site
from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.typing import Tensor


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
