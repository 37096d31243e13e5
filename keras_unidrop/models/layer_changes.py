"""Saving what was done to a model's layers after it was built: freezing, LoRA and quantization.

Our models are saved as their arguments, which would otherwise lose these.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import keras

from keras_unidrop.utils.keras_internals import sublayers

Changes = dict[str, dict[str, Any]]  # By the layer's path.


def layers_with_weights(parent: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the innermost layers that have weights, with their paths."""
    for layer in sublayers(parent):
        if sublayers(layer):
            yield from layers_with_weights(layer, f"{prefix}{layer.name}/")
        elif layer.weights:
            yield prefix + layer.name, layer


def changes_in(model: keras.Model) -> Changes:
    """Returns them as JSON."""
    found = {}
    for path, layer in layers_with_weights(model):
        own: dict[str, Any] = {}
        if mode := layer.quantization_mode:
            config = keras.saving.serialize_keras_object(layer.quantization_config)
            own["quantize"] = {"mode": mode, "config": config}
        if getattr(layer, "lora_enabled", False):
            own["enable_lora"] = {"rank": layer.lora_rank, "lora_alpha": layer.lora_alpha}
        if layer.trainable != model.trainable:
            own["trainable"] = layer.trainable
        if own:
            found[path] = own
    return found


def repeat_changes(model: keras.Model, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Makes them in a new model."""
    layers = dict(layers_with_weights(model))
    for path, own in changes.items():
        layer = layers[path]
        if "quantize" in own:
            config = keras.saving.deserialize_keras_object(own["quantize"]["config"])
            layer.quantize(own["quantize"]["mode"], config=config)
        if "trainable" in own:
            layer.trainable = own["trainable"]
        if "enable_lora" in own:
            layer.enable_lora(**own["enable_lora"])


def has_changed_kernels(model: keras.Model) -> bool:
    """Whether any layer is quantized or has LoRA."""
    return any(own.keys() - {"trainable"} for own in changes_in(model).values())
