"""Changes to a built model: freezing, LoRA, quantization and pruning.

Our models are saved as their constructor's arguments, so the first three are saved beside those.
"""

import numbers
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras

from keras_unidrop.errors import InputError
from keras_unidrop.layers.linear import Linear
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
    """Returns each layer's LoRA, quantization and frozen state, as values that JSON holds."""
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
    """Applies what `changes_in` returned to a new model."""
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


def linear_map_names(model: keras.Model) -> list[str]:
    """Returns the names of the linear maps in the blocks."""
    return sorted({each.name for _, each in layers_with_weights(model) if isinstance(each, Linear)})


def merged(model: Any) -> Any:
    """Returns a copy with no LoRA, whose kernels include what that has learnt."""
    config = model.get_config()
    config.pop("layer_changes", None)
    copy = type(model).from_config(config)
    layers = dict(layers_with_weights(model))
    for path, layer in layers_with_weights(copy):
        source = layers[path]
        own = {weight.name: weight for weight in source.weights}
        for weight in layer.weights:
            weight.assign(source.kernel if weight.name == "kernel" else own[weight.name])
    copy.precision = model.precision
    return copy


def pruned(model: Any, kept: Mapping[str, Iterable[int] | None]) -> Any:
    """Returns an uncompiled copy with the `kept` layers of each stack, or all for `None`."""
    if has_changed_kernels(model):
        raise InputError("Prune a model before `quantize` or `enable_lora`, not after.")
    config = model.get_config()
    config.pop("layer_changes", None)  # They name layers by their old numbers.
    origins: dict[str, str] = {}
    for stack, given in kept.items():
        depth = config[f"num_{stack}_layers"]
        indices = range(depth) if given is None else _checked(f"{stack}_layers", given, depth)
        if len(indices) < depth and not config["unidrop"][f"{stack}_layer"]:
            warnings.warn(
                f"The {stack} was trained without LayerDrop ({stack}_layer is 0), so pruning it "
                "will cost much quality.",
                stacklevel=3,
            )
        config[f"num_{stack}_layers"] = len(indices)
        if len(indices) < depth and config["architecture"]:
            if len(kept) > 1 and config["architecture"].keys() & {"local_layers", "first_norm"}:
                raise InputError("A translator whose layers differ cannot be pruned.")
            config["architecture"] = _renumbered(config["architecture"], indices)
        origins |= {f"{stack}_{new}": f"{stack}_{old}" for new, old in enumerate(indices)}
    layers = config["num_encoder_layers"] + 2 * config.get("num_decoder_layers", 0)
    rates = config["unidrop"]
    rates["masked_heads"] = min(rates["masked_heads"], layers * config["num_heads"] - 1)
    copy = type(model).from_config(config)
    for layer in copy.layers:
        if layer.weights:
            layer.set_weights(model.get_layer(origins.get(layer.name, layer.name)).get_weights())
    return copy


def _renumbered(architecture: Mapping[str, Any], kept: Sequence[int]) -> dict[str, Any]:
    """Lets each of the layers that are kept stay what it was."""
    changed = dict(architecture)
    if local := architecture.get("local_layers"):
        changed["local_layers"] = [new for new, old in enumerate(kept) if old in local]
    if 0 not in kept:
        changed.pop("first_norm", None)
    return changed


def _checked(name: str, given: Any, depth: int) -> list[int]:
    indices = list(given) if isinstance(given, Iterable) else []
    are_layers = all(
        isinstance(i, numbers.Integral) and not isinstance(i, bool) and 0 <= int(i) < depth
        for i in indices
    )
    if not (indices and are_layers and len(set(indices)) == len(indices)):
        raise InputError(
            f"`{name}` must list the layers to keep, each once, from 0 to {depth - 1}. "
            f"Received: {name}={given!r}"
        )
    return sorted(indices)
