"""Which fields of a dataset's elements lose tokens, and which move along with those.

Deleting a token shifts the later ones. That spoils a field with an entry for each token, such as
tags, and one that holds positions, such as a span. A shape cannot tell these from a translation or
a one-hot label, so the first examples are read. A field that they leave in doubt is refused, unless
the user has said what moves.
"""

import functools
import itertools
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from keras.tree import flatten

from keras_unidrop.dropout.vocabulary import UNSPACED
from keras_unidrop.errors import InputError

Field = str | int
Path = tuple[Field, ...]
Fields = Field | Sequence[Field | Path] | None
Aligned = Fields | Mapping[Field | Path, Any]

# The names that keras-hub and Hugging Face give to ids, and to what has an entry for each id.
_IDS = ("token_ids", "input_ids")
_MASKS = ("padding_mask", "attention_mask")
_PER_TOKEN = (*_MASKS, "segment_ids", "token_type_ids", "type_ids", "special_tokens_mask")
_POSITIONS = re.compile(r"(^|_)(start|begin|end|span|position|offset)s?($|_)")
_SAMPLE_EXAMPLES = 256
_MOST_TAG_NAMES = 100  # More different strings are the words of a language.


class Target(NamedTuple):
    """One field to drop from.

    Attributes:
        path: Where it is.
        aligned: The fields that move with it, each with its padding value or `None`.
        mask: The one of those that is 0 for padding, if there is one.
        is_sentences: Whether each of its strings is a whole text rather than a token.
    """

    path: Path
    aligned: dict[Path, Any]
    mask: Path | None
    is_sentences: bool


def find_targets(
    dataset: tf.data.Dataset, fields: Fields, aligned: Aligned, sentences: bool | None, padding: int
) -> list[Target]:
    """Checks `word_dropout`'s arguments against a dataset."""
    spec = dataset.element_spec
    paths = [_default_path(spec)] if fields is None else _as_paths(fields)
    fills = aligned.values() if isinstance(aligned, Mapping) else None
    named_paths = _as_paths([*aligned] if isinstance(aligned, Mapping) else aligned)
    named = dict(zip(named_paths, fills or [None] * len(named_paths), strict=True))
    if named and len(paths) > 1:
        raise InputError("With `aligned`, name one field. Apply word_dropout once for each.")
    for argument, listed in (("fields", paths), ("aligned", named)):
        for path in listed:
            get(spec, path, argument)
    sample = functools.cache(functools.partial(_first_elements, dataset))
    targets = []
    for path in paths:
        _check_tokens(tokens := get(spec, path))
        if tokens.dtype != tf.string or getattr(tokens, "ragged_rank", 0):
            is_sentences = False
        elif tokens.shape.rank == 0 or sentences is not None:
            is_sentences = tokens.shape.rank == 0 or bool(sentences)
        else:
            is_sentences = _are_sentences(sample(), path, aligned is not None and not named)
        moving = {**dict.fromkeys(_usual_companions(spec, path)), **named}
        for other in moving:
            if is_sentences or other == path or not _may_match(tokens, get(spec, other)):
                raise InputError(
                    f"Field {_show(other)} has no entry for each token of field {_show(path)}. "
                    + _remedy(other, is_sentences)
                )
        mask = next((other for other in moving if str(other[-1]).endswith(_MASKS)), None)
        targets.append(Target(path, moving, mask, is_sentences))
    changed = {path for target in targets for path in (target.path, *target.aligned)}
    for target in targets:
        others = [path for path in _leaves(spec) if path not in changed]
        others = [] if aligned is not None else _on_the_same_side(target.path, others)
        if doubt := _field_in_doubt(spec, sample, target, others, padding):
            raise InputError(
                f"Word dropout shifts the tokens of field {_show(target.path)}, and field "
                f"{_show(doubt)} may refer to them. If it does not, pass aligned=[]. "
                + _remedy(doubt, target.is_sentences)
            )
    return targets


def _check_tokens(spec: Any) -> None:
    is_text = spec.dtype == tf.string
    if not (is_text or spec.dtype.is_integer) or spec.shape.rank not in (1, 2, 0 if is_text else 1):
        raise InputError(
            "Word dropout needs a sentence, a vector of ids or strings, or a batch of those. "
            f"Received a {spec.dtype.name} tensor of shape {spec.shape}."
        )


def _remedy(path: Path, is_sentences: bool) -> str:
    split = "split the sentences with tf.strings.split, and " if is_sentences else ""
    return (
        f"To move a tag or weight with each token, {split}pass aligned=[{_show(path)}]. Positions, "
        'such as spans, cannot be moved: they need a model with data_mode="blank".'
    )


def _first_elements(dataset: tf.data.Dataset) -> list[dict[Path, Any]]:
    """Returns each one's fields as Python values, until there are enough examples."""
    if not tf.executing_eagerly():
        raise InputError(
            "While it is traced, word_dropout cannot look at the data. Pass aligned=[] or the "
            "fields that move with the tokens, and for strings sentences=True or False."
        )
    elements, examples = [], 0
    for element in dataset:
        tensors = {path: get(element, path) for path in _leaves(dataset.element_spec)}
        elements.append({path: _as_python(tensor) for path, tensor in tensors.items()})
        batches = [each.shape[0] for each in tensors.values() if each.shape.rank > 1]
        examples += max(1, min(batches, default=1))
        if examples >= _SAMPLE_EXAMPLES:
            break
    return elements


def _as_python(tensor: Any) -> Any:
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.to_dense(tf.sparse.reorder(tensor))
    return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else np.asarray(tensor).tolist()


def _are_sentences(sample: list[dict[Path, Any]], path: Path, has_no_tags: bool) -> bool:
    """Whether a field's strings are texts rather than tokens."""
    texts = [text.decode(errors="replace") for each in sample for text in flatten(each[path])]
    several_words = sum(len(text.split()) > 1 for text in texts)
    longer_than_a_word = sum(bool(re.search(f"[{UNSPACED}]{{5}}", text)) for text in texts)
    if several_words > len(texts) / 10 or longer_than_a_word > len(texts) / 2:
        return True
    if all(np.shape(each[path])[1:] == (1,) for each in sample):
        return True  # A batch with one text in each row.
    # If it holds no tags, then a field with an entry for each string holds a batch's labels.
    return has_no_tags and any(
        all(_size(each[other]) == len(flatten(each[path])) for each in sample)
        for other in sample[0].keys() - {path}
    )


def _on_the_same_side(path: Path, others: list[Path]) -> list[Path]:
    """Leaves out what belongs to a decoder, the labels included, if `path` is an encoder's."""
    has_decoder = any(_name(other).startswith("decoder") for other in others)
    has_decoder |= path == (0, "source") and (0, "target") in others  # Both are inputs.
    if has_decoder and not _name(path).startswith("decoder"):
        return [other for other in others if _name(other).startswith(("source", "encoder"))]
    return others


def _field_in_doubt(
    spec: Any, sample: Callable[[], list], target: Target, others: list[Path], padding: int
) -> Path | None:
    """Returns a field that may have an entry for each token, or hold positions of tokens."""
    is_batch = get(spec, target.path).shape.rank > (0 if target.is_sentences else 1)

    def column(path: Path) -> list[Any]:
        """The field's value in each example, or `None` where a batch has no such value."""
        values: list[Any] = []
        for each in sample():
            rows = len(each[target.path]) if is_batch else 1
            value = each[path] if is_batch else [each[path]]
            values += value if _size(value) == rows else [None] * rows
        return values

    @functools.cache
    def lengths() -> tuple[list[int], list[int]]:
        """Each example's number of tokens, and the highest position that it has."""
        rows = column(target.path)
        if target.is_sentences:
            texts = [b" ".join(flatten(row)) for row in rows]
            return [len(text.split()) for text in texts], list(map(len, texts))
        masks = column(target.mask) if target.mask else None
        masks = masks or [[token not in (padding, b"") for token in row] for row in rows]
        return [len(np.trim_zeros(mask, "b")) for mask in masks], list(map(len, rows))

    numbers = []  # The fields with one whole number for each example. Alone, that is a class.
    for path in others:
        field = get(spec, path)
        if field.dtype.is_integer and _POSITIONS.search(_name(path)):
            return path
        if field.shape.rank is None or field.shape[is_batch:].num_elements() != 1:
            if _may_follow_tokens(column(path), *lengths()):
                return path
        elif field.dtype.is_integer and not re.search("label|class", _name(path)):
            numbers.append(path)
        elif field.dtype == tf.string and _may_be_tags(column(path), column(target.path)):
            return path
    for start, end in itertools.permutations(numbers, 2):
        spans = [flatten(row) for row in zip(column(start), column(end), lengths()[1], strict=True)]
        is_ordered = all(None not in span and span == sorted(span) for span in spans)
        if is_ordered and any(span[1] > 1 for span in spans):
            return start
    return None


def _may_follow_tokens(rows: list[Any], lengths: list[int], widths: list[int]) -> bool:
    """Whether each example's sequence may be tags or positions, given the tokens' `lengths`."""
    if not rows or any(not isinstance(row, list) for row in rows):
        return False
    sizes, entries = list(map(len, rows)), flatten(rows)
    # Tags cover the tokens, or all but a start and an end id. What follows is one value, padding.
    if _go_together(sizes, lengths) or all(
        len(row) >= length - 2 and all(entry == row[-1] for entry in row[length:])
        for row, length in zip(rows, lengths, strict=True)
    ):
        return True
    highest = max((entry for entry in entries if isinstance(entry, int)), default=0)
    if highest > 1:  # Positions and the numbers of tags are small. A vocabulary's ids are not.
        return highest <= max(widths)
    # The tags of tokens that were cut finer than words. One-hot labels are numbers, of one size.
    names = {entry for entry in entries if isinstance(entry, bytes)}
    is_one_hot = len(set(sizes)) == 1 and not names
    return not is_one_hot and len(names) <= _MOST_TAG_NAMES and sum(sizes) >= sum(lengths)


def _go_together(sizes: list[int], lengths: list[int]) -> bool:
    """Whether nearly all sizes differ from the tokens' `lengths` alike, and not by chance."""
    gaps = [size - length for size, length in zip(sizes, lengths, strict=True)]
    usual = statistics.mode(gaps)
    fitting = [size for size, gap in zip(sizes, gaps, strict=True) if gap == usual]
    return len(fitting) > 0.8 * len(sizes) and len(set(fitting)) > 2


def _may_be_tags(strings: list[Any], examples: list[Any]) -> bool:
    """Whether strings such as "O B-LOC O" have a word for each token, and not by chance."""
    tags, tokens = (
        [each.split() if isinstance(each, bytes) else each for each in side]
        for side in (strings, examples)
    )
    sizes, lengths = ([_size(each) or 0 for each in side] for side in (tags, tokens))
    are_few = 3 * len(set(flatten(tags))) < 2 * len(set(flatten(tokens)))
    if sizes == lengths:
        return are_few or len(set(sizes)) > 2
    return are_few and _go_together(sizes, lengths)


def _size(value: Any) -> int | None:
    return len(value) if isinstance(value, list) else None


def _name(path: Path) -> str:
    return str(path[-1]).lower() if path else ""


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


def _show(path: Path) -> str:
    return repr(path[0] if len(path) == 1 else path)
