"""Which fields of a dataset's elements lose tokens, and which move along with those."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras_unidrop.errors import InputError

Field = str | int
Path = tuple[Field, ...]
Fields = Field | Sequence[Field | Path] | None
Aligned = Fields | Mapping[Field | Path, Any]

# The names that keras-hub and Hugging Face give to ids, and to what has an entry for each id.
_IDS = ("token_ids", "input_ids")
_MASKS = ("padding_mask", "attention_mask")
_PER_TOKEN = (*_MASKS, "segment_ids", "token_type_ids", "type_ids", "special_tokens_mask")


class Target(NamedTuple):
    """One field to drop from.

    Attributes:
        path: Where it is.
        aligned: The fields that move with it, each with its padding value or `None`.
        mask: The one of those that is 0 for padding, if there is one.
        others: All other fields.
    """

    path: Path
    aligned: dict[Path, Any]
    mask: Path | None
    others: list[Path]


def find_targets(spec: Any, fields: Fields, aligned: Aligned) -> list[Target]:
    """Checks `word_dropout`'s arguments against a dataset's `element_spec`."""
    paths = [_default_path(spec)] if fields is None else _as_paths(fields)
    fills = aligned.values() if isinstance(aligned, Mapping) else None
    named_paths = _as_paths([*aligned] if isinstance(aligned, Mapping) else aligned)
    named = dict(zip(named_paths, fills or [None] * len(named_paths), strict=True))
    if named and len(paths) > 1:
        raise InputError("With `aligned`, name one field. Apply word_dropout once for each.")
    for argument, listed in (("fields", paths), ("aligned", named)):
        for path in listed:
            get(spec, path, argument)
    targets = []
    for path in paths:
        moving = {**dict.fromkeys(_usual_companions(spec, path)), **named}
        for other in moving:
            if other == path or not _may_match(get(spec, path), get(spec, other)):
                raise InputError(f"{_show(other)} has no entry for each token of {_show(path)}.")
        mask = next((other for other in moving if str(other[-1]).endswith(_MASKS)), None)
        others = [other for other in _leaves(spec) if other != path and other not in moving]
        for other in others:
            if other[:-1] == path[:-1] and str(other[-1]).endswith("mask_positions"):
                raise InputError(
                    f"Deleting tokens would leave {_show(other)} pointing at others. Drop words "
                    'from the text before it is masked, or use data_mode="blank".'
                )
        targets.append(Target(path, moving, mask, others))
    if aligned is None:
        _warn_of_lookalikes(spec, targets)
    return targets


def get(element: Any, path: Path, argument: str = "fields") -> Any:
    """Returns the tensor at `path`."""
    keys = _keys(element)
    if not path and not keys:
        return element
    if not path or path[0] not in keys:
        choices = f"one of {keys}" if keys else "no field of a plain tensor"
        got = repr(path[0]) if path else "none"
        raise InputError(f"`{argument}` must name {choices} to drop words from. Received: {got}")
    return get(element[path[0]], path[1:], argument)


def replaced(element: Any, path: Path, value: Any) -> Any:
    """Returns `element` with `value` at `path`."""
    if not path:
        return value
    changed = replaced(element[path[0]], path[1:], value)
    if isinstance(element, Mapping):
        return {**element, path[0]: changed}
    items = [changed if index == path[0] else item for index, item in enumerate(element)]
    return type(element)(*items) if hasattr(element, "_fields") else tuple(items)


def _keys(element: Any) -> list[Any]:
    if isinstance(element, Mapping):
        return list(element)
    return list(range(len(element))) if isinstance(element, tuple) else []


def _leaves(element: Any) -> list[Path]:
    if not (keys := _keys(element)):
        return [()] if hasattr(element, "shape") else []
    return [(key, *path) for key in keys for path in _leaves(element[key])]


def _as_paths(fields: Fields) -> list[Path]:
    named = [fields] if isinstance(fields, str | int) else fields or []
    return [field if isinstance(field, tuple) else (field,) for field in named]


def _default_path(spec: Any) -> Path:
    """Takes the inputs of `(inputs, labels)`, and in a dict the ids by their usual names."""
    path: Path = (0,) if isinstance(spec, tuple) and len(spec) in (2, 3) else ()
    inputs = spec[0] if path else spec
    usual = [*_IDS, *(f"encoder_{name}" for name in _IDS)]
    return (*path, *[name for name in usual if name in _keys(inputs)][:1])


def _usual_companions(spec: Any, path: Path) -> list[Path]:
    name, siblings = str(path[-1]) if path else "", spec
    for key in path[:-1]:
        siblings = siblings[key]
    prefixes = [name.removesuffix(ids) for ids in _IDS if name.endswith(ids)]
    names = [prefix + each for prefix in prefixes for each in _PER_TOKEN]
    names += [f"{name}_segments"]  # As `translation_dataset` names them.
    return [(*path[:-1], each) for each in names if each in _keys(siblings)]


def _may_match(tokens: Any, other: Any) -> bool:
    """Whether `other` may have an entry for each token."""
    rank = tokens.shape.rank
    has_the_axes = bool(rank) and (other.shape.rank or 0) >= rank
    return has_the_axes and tokens.shape.is_compatible_with(other.shape[:rank])


def _warn_of_lookalikes(spec: Any, targets: list[Target]) -> None:
    dropped = {path for target in targets for path in (target.path, *target.aligned)}
    for target in targets:
        tokens = get(spec, target.path)
        if tokens.dtype.name == "string" and tokens.shape.rank == 1:
            continue  # Beside a field of its length, this is read as a batch of sentences.
        alike = [
            _show(other)
            for other in target.others
            if other not in dropped and _may_match(tokens, get(spec, other))
        ]
        if alike:
            warnings.warn(
                f"Word dropout leaves {', '.join(alike)} unchanged, though the shape fits "
                f"{_show(target.path)}. Name labels or weights for each token in `aligned`, so "
                "that they move with the ids. Pass aligned=[] if there are none.",
                stacklevel=5,
            )


def _show(path: Path) -> str:
    return repr(path[0] if len(path) == 1 else path)
