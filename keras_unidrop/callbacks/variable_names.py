"""Names for a model's and its optimizer's variables that are the same in every run of a program.

Keras's own `variable.path` will not do: it is not unique, and holds counters such as the 7 of
`dense_7`, which depend on what else the process has built.
"""

import collections
import re
from collections.abc import Iterable, Iterator

import keras

from keras_unidrop.utils.keras_internals import sublayers

NamedVariables = dict[str, keras.Variable]


def state_by_name(model: keras.Model) -> NamedVariables:
    """Returns the weights, each dropout's seed and counter, and the optimizer's variables."""
    names = _model_names(model)
    names |= _optimizer_names(model, names)
    return {names[id(v)]: v for v in (*model.variables, *model.optimizer.variables)}


def weights_by_name(model: keras.Model) -> NamedVariables:
    """Returns `model.weights`, in their order."""
    names = _model_names(model)
    return {names[id(weight)]: weight for weight in model.weights}


def _model_names(layer: keras.layers.Layer, prefix: str = "") -> dict[int, str]:
    """Maps each variable's `id` to a name such as `encoder_0/encoder_block_0/.../kernel`."""
    names: dict[int, str] = {}
    children = sublayers(layer)
    for child, name in zip(children, _numbered(map(_stable_name, children)), strict=True):
        names = _model_names(child, f"{prefix}{name}/") | names  # A shared layer's first name wins.
    own = [variable for variable in layer.variables if id(variable) not in names]
    numbered = _numbered(map(_stable_name, own))
    return names | {id(v): prefix + name for v, name in zip(own, numbered, strict=True)}


def _optimizer_names(model: keras.Model, weight_names: dict[int, str]) -> dict[int, str]:
    """Names a slot, such as a momentum, after the weight that it belongs to."""
    # Keras names a slot "<the weight's path>_<slot>", and makes them in the order of the weights.
    owners = collections.defaultdict(list)
    for weight in model.trainable_variables:
        owners[weight.path.replace("/", "_")].append(weight_names[id(weight)])
    seen: collections.Counter[str] = collections.Counter()
    names = []
    for variable in model.optimizer.variables:
        name = _stable_name(variable)
        prefixes = [name[:index] for index, letter in enumerate(name) if letter == "_"]
        if path := next((prefix for prefix in reversed(prefixes) if prefix in owners), None):
            candidates = owners[path]
            name = f"{candidates[seen[variable.name] % len(candidates)]}/{name[len(path) + 1 :]}"
            seen[variable.name] += 1
        names.append(f"optimizer/{name}")
    return dict(zip(map(id, model.optimizer.variables), _numbered(names), strict=True))


def _stable_name(thing: keras.layers.Layer | keras.Variable) -> str:
    """Returns its name, less the counter if Keras made the name up from its class."""
    stem = re.sub(r"_\d+$", "", thing.name)
    is_made_up = stem.replace("_", "") == type(thing).__name__.replace("_", "").lower()
    return stem if is_made_up else thing.name


def _numbered(names: Iterable[str]) -> Iterator[str]:
    """Tells equal names apart, as `dense`, `dense#1`, `dense#2`."""
    seen: collections.Counter[str] = collections.Counter()
    for name in names:
        yield f"{name}#{seen[name]}" if seen[name] else name
        seen[name] += 1
