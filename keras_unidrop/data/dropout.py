"""Two-stage data dropout in `tf.data`: the `delete` form, in graph operations alone."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from keras_unidrop.config import UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import PAD_ID, PROTECTED_IDS
from keras_unidrop.utils import checks
from keras_unidrop.utils.dataset_marks import mark_word_dropout

Field = str | int


@dataclasses.dataclass(frozen=True)
class TokenDropper:
    """Decides which tokens stay. `word_dropout` documents the attributes."""

    sequence_keep: float
    token: float
    protected_ids: Sequence[int] = PROTECTED_IDS
    protected_tokens: Sequence[str] = ()
    word_start_ids: Sequence[int] | None = None
    padding_id: int = PAD_ID

    @classmethod
    def of(cls, unidrop: UniDropConfig | None, tokenizer: Any) -> Self | None:
        """Returns the word dropout that these rates ask of a pipeline, if any."""
        if unidrop is None or not (rates := as_config(unidrop)).deletes_tokens:
            return None
        starts = tokenizer.word_start_ids if rates.whole_words else None
        special = tokenizer.framing
        return cls(
            rates.sequence_keep, rates.token, special.protected_ids, (), starts, special.padding
        )

    def fingerprint(self) -> dict[str, Any]:
        """Returns what a checkpoint stores of a pipeline's word dropout."""
        return {
            "sequence_keep": self.sequence_keep,
            "token": self.token,
            "protected_ids": list(self.protected_ids),
            "word_start_ids": self.word_start_ids,
            "padding_id": self.padding_id,
        }

    def stays(self, tokens: tf.Tensor, sequences: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Returns a boolean for each of a flat vector's `tokens`.

        `sequences` gives each token's sequence, as a number below the count of tokens.
        """
        count = tf.size(tokens)
        is_text = tokens.dtype == tf.string
        protected = ("", *self.protected_tokens) if is_text else self.protected_ids
        ordinary = ~_is_among(tokens, protected)
        sequence_draws, word_draws = tf.unstack(tf.random.stateless_uniform([2, count], seed))
        if self.word_start_ids is not None and not is_text:
            opens_sequence = (sequences != tf.roll(sequences, 1, 0)) | (tf.range(count) == 0)
            starts = opens_sequence | _is_among(tokens, self.word_start_ids)
            word_draws = tf.gather(word_draws, tf.cumsum(tf.cast(starts, tf.int32)) - 1)
        # The highest draw survives whenever any does, so keeping it changes no other outcome.
        highest = tf.math.unsorted_segment_max(tf.where(ordinary, word_draws, -1), sequences, count)
        whole = tf.gather(sequence_draws, sequences) < self.sequence_keep
        lucky = (word_draws >= self.token) | (word_draws == tf.gather(highest, sequences))
        return ~ordinary | whole | lucky

    def drop_from_rows(self, rows: tf.Tensor, segments: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Deletes from padded rows, whose sentences `segments` counts from 0, and pads again."""
        shape = tf.shape(rows)
        sequences = segments + tf.range(shape[0])[:, None] * shape[1]
        stays = self.stays(tf.reshape(rows, [-1]), tf.reshape(sequences, [-1]), seed)
        kept = tf.ragged.boolean_mask(rows, tf.reshape(stays, shape))
        padding = "" if rows.dtype == tf.string else self.padding_id
        return tf.ensure_shape(kept.to_tensor(padding, shape=shape), rows.shape)

    def drop(self, tokens: Any, seed: tf.Tensor) -> Any:
        """Deletes from a vector, a sentence, or a padded or ragged batch of vectors."""
        rank = tokens.shape.rank
        is_text = tokens.dtype == tf.string
        if not (is_text or tokens.dtype.is_integer) or rank not in (1, 2, 0 if is_text else 1):
            raise InputError(
                "Word dropout needs a vector of ids or strings, a batch of them, or a sentence. "
                f"Received a {tokens.dtype.name} tensor of shape {tokens.shape}."
            )
        if rank == 0:
            return tf.strings.reduce_join(self.drop(tf.strings.split(tokens), seed), separator=" ")
        if isinstance(tokens, tf.RaggedTensor):
            sequences = tf.cast(tf.gather(tokens.row_starts(), tokens.value_rowids()), tf.int32)
            stays = self.stays(tokens.values, sequences, seed)
            return tf.ragged.boolean_mask(tokens, tokens.with_values(stays))
        if rank == 2:
            return self.drop_from_rows(tokens, tf.zeros_like(tokens, tf.int32), seed)
        return tf.boolean_mask(tokens, self.stays(tokens, tf.zeros_like(tokens, tf.int32), seed))


def _is_among(tokens: tf.Tensor, chosen: Sequence[Any]) -> tf.Tensor:
    if tokens.dtype == tf.string or len(chosen) < 16:
        return tf.reduce_any(tokens[:, None] == tf.constant(list(chosen), tokens.dtype), axis=1)
    size = max(chosen) + 2
    table = tf.scatter_nd([[i] for i in chosen], tf.ones(len(chosen)), [size]) > 0
    return tf.gather(table, tf.minimum(tf.cast(tokens, tf.int64), size - 1))


def word_dropout(
    sequence_keep: float = 0.5,
    token: float = 0.2,
    *,
    protected_ids: Sequence[int] = PROTECTED_IDS,
    protected_tokens: Sequence[str] = (),
    word_start_ids: Sequence[int] | None = None,
    fields: Field | Sequence[Field | tuple[Field, ...]] | None = None,
    seed: int | None = None,
) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    """Returns a transformation for `Dataset.apply` that deletes tokens.

    A sequence stays whole with probability `sequence_keep`. In the others each token goes with
    probability `token`, but one ordinary token always stays. Each pass over the dataset draws
    new noise, so apply it after `cache`.

    It takes a vector of ids or strings, a sentence (split at white space), or a batch of
    vectors: a ragged one, or a padded one, which keeps its shape.

    Args:
        sequence_keep: The probability that a sequence stays whole, in [0, 1].
        token: The probability of dropping a token of the other sequences, in [0, 1).
        protected_ids: Ids that are never dropped.
        protected_tokens: Strings that are never dropped.
        word_start_ids: The ids that begin a word. If given, a word's subwords go together.
        fields: Where elements are dicts or tuples: the key or index to drop from, or a list of
            them. Inside a list, a tuple is a path, as in `[(0, "source")]`.
        seed: Makes the sequence of passes repeatable.

    Example:

    ```python
    ids = tf.data.Dataset.from_tensors({"text": [2, 7, 8, 9, 3], "label": 1})
    noisy = ids.cache().apply(ud.data.word_dropout(0.5, 0.2, fields="text", seed=1))
    ```
    """
    dropper = TokenDropper(
        checks.check_probability("sequence_keep", sequence_keep),
        checks.check_rate("token", token),
        protected_ids,
        protected_tokens,
        word_start_ids,
    )
    named = [fields] if isinstance(fields, str | int) else fields
    paths = [()] if named is None else [f if isinstance(f, tuple) else (f,) for f in named]

    def drop(element: Any, number: tf.Tensor) -> Any:
        for index, path in enumerate(paths):
            field_seed = tf.stack([number, index])
            element = _update(element, path, lambda tokens, s=field_seed: dropper.drop(tokens, s))
        return element

    def transform(dataset: tf.data.Dataset) -> tf.data.Dataset:
        for path in paths:  # Raises here, where tracing would bury the message.
            _update(dataset.element_spec, path, lambda spec: spec)
        numbers = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        return mark_word_dropout(tf.data.Dataset.zip(dataset, numbers).map(drop))

    return transform


def _update(element: Any, path: tuple[Field, ...], change: Callable[..., Any]) -> Any:
    """Returns `element` with `change` applied to the tensor at `path`."""
    keys: list[Any] = []
    if isinstance(element, Mapping):
        keys = list(element)
    elif isinstance(element, tuple):
        keys = list(range(len(element)))
    if not path and not keys:
        return change(element)
    if not path or path[0] not in keys:
        choices = f"one of {keys}" if keys else "no field of a plain tensor"
        got = repr(path[0]) if path else "none"
        raise InputError(f"`fields` must name {choices} to drop words from. Received: {got}")
    changed = _update(element[path[0]], path[1:], change)
    if isinstance(element, Mapping):
        return {**element, path[0]: changed}
    items = [changed if index == path[0] else item for index, item in enumerate(element)]
    return type(element)(*items) if hasattr(element, "_fields") else tuple(items)
