"""Taking layers out of a trained model, which LayerDrop has prepared it for."""

import numbers
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from keras_unidrop.errors import InputError
from keras_unidrop.models.layer_changes import has_changed_kernels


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
        origins |= {f"{stack}_{new}": f"{stack}_{old}" for new, old in enumerate(indices)}
    layers = config["num_encoder_layers"] + 2 * config.get("num_decoder_layers", 0)
    rates = config["unidrop"]
    rates["masked_heads"] = min(rates["masked_heads"], layers * config["num_heads"] - 1)
    copy = type(model).from_config(config)
    for layer in copy.layers:
        if layer.weights:
            layer.set_weights(model.get_layer(origins.get(layer.name, layer.name)).get_weights())
    return copy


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
