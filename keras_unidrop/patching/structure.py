"""All that `apply` learns of a model from one forward pass."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from keras_unidrop.errors import InputError
from keras_unidrop.patching import discovery
from keras_unidrop.patching.blocks import Block, common_parents, find_blocks
from keras_unidrop.patching.hooks import suspended
from keras_unidrop.patching.parts import Layer, block_layout, part, paths
from keras_unidrop.patching.samples import usable_sample
from keras_unidrop.patching.sequences import Carrier, find_carriers
from keras_unidrop.patching.trace import Call, ancestors, watch


@dataclasses.dataclass
class Structure:
    """What was seen in a model, or named by the user.

    Attributes:
        networks: All feed-forward networks, in a block or not.
        unknown: Layers that are attention by their name alone.
        paths: Each layer's path, by its `id`.
    """

    root: Call
    blocks: list[Block]
    networks: list[discovery.FeedForward]
    unknown: list[Call]
    carriers: list[Carrier]
    heads: list[Call]
    paths: dict[int, str]

    @functools.cached_property
    def kind(self) -> str:
        """Is "encoder", "language model", or "translator" for a decoder with a source."""
        decoders = [block for block in self.blocks if block.is_decoder]
        if not decoders:
            return "encoder"
        crosses = any(each.is_cross for block in decoders for each in block.attentions)
        # A decoder may read its source in the same attention as its own sequence.
        read = ancestors(s for block in decoders for each in block.attentions for s in each.steps)
        sources = (each.calls[0] for each in self.carriers if each.side == "source")
        has_source = crosses or any(read.intersection(call.walk()) for call in sources)
        return "translator" if has_source else "language model"

    @property
    def own_dropouts(self) -> list[Call]:
        """The calls in which a `Dropout` layer of the model acted."""
        calls = self.root.walk()
        return [
            call for call in calls if call.rate and isinstance(call.layer, keras.layers.Dropout)
        ]

    def name(self, call: Call) -> str:
        """Returns the path of a call's layer in the model."""
        return self.paths.get(id(call.layer), call.layer.name)

    def name_of_part(self, steps: Sequence[Call]) -> str:
        """Returns the path of the layer that holds the steps, or in a flat model of the first."""
        around = common_parents(steps)[0]
        return self.name(around if around.parent else steps[0])


def find_structure(
    model: keras.Model,
    sample: Any,
    blocks: Sequence[Layer] = (),
    embeddings: Sequence[Layer] = (),
    heads: Sequence[Layer] = (),
) -> Structure:
    """Finds what the user has not named. Hooks that the model already has play no part."""
    with suspended(), _eagerly():
        root = watch(model, usable_sample(model, sample))
    for layer in (*blocks, *embeddings, *heads):
        if not root.calls_of(layer):
            raise InputError(f"'{layer.name}' was named, but '{model.name}' never calls it.")
    attentions = discovery.find_attentions(root)
    unknown = discovery.unknown_attentions(root, attentions)
    networks = discovery.find_feed_forwards(root, attentions)
    networks += _registered_networks(root, networks)
    found = find_blocks(root, attentions, networks, blocks)
    if not found and not unknown:
        raise InputError(
            f"'{model.name}' has no attention layer: no softmax was seen to weigh values by "
            "queries and keys. Describe another kind with ud.patching.register_attention."
        )
    parts: list[discovery.Attention | discovery.FeedForward] = [*attentions, *networks]
    # A tied table is the head only in reverse.
    last = [call for call in root.calls_of(*heads) if call.kind != "table"]
    last = last or discovery.find_heads(root, {step for each in parts for step in each.steps})
    carriers = find_carriers(root, found, networks, embeddings)
    return Structure(root, found, networks, unknown, carriers, last, paths(model))


@contextlib.contextmanager
def _eagerly() -> Iterator[None]:
    """Makes a `call` under `tf.function` compute values that can be looked at."""
    if keras.config.backend() != "tensorflow":
        yield
        return
    import tensorflow as tf

    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def _registered_networks(
    root: Call, seen: list[discovery.FeedForward]
) -> list[discovery.FeedForward]:
    outputs = [
        step
        for call in root.walk()
        if (layout := block_layout(call.layer)) and layout.feed_forward_output
        for step in call.calls_of(part(call.layer, layout.feed_forward_output))
    ]
    known = {network.output for network in seen}
    return [discovery.FeedForward([], step) for step in outputs if step not in known]
