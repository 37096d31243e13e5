"""`word_dropout`: two-stage data dropout for anyone's `tf.data` pipeline."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.dropout import TokenDropper
from keras_unidrop.data.word_dropout_fields import (
    Aligned,
    Fields,
    Target,
    find_targets,
    get,
    replaced,
)
from keras_unidrop.dropout.dataset_marks import mark_word_dropout
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.dropout.vocabulary import UNSPACED, vocabulary_of
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import PAD_ID, PROTECTED_IDS
from keras_unidrop.utils import checks

_BREAK = "\x1f"  # Stands between a sentence's words while it is split.


def word_dropout(
    sequence_keep: float | UniDropConfig = 0.5,
    token: float = 0.2,
    *,
    protected_ids: Sequence[int] = PROTECTED_IDS,
    protected_tokens: Sequence[str] = (),
    word_start_ids: Sequence[int] | None = None,
    fields: Fields = None,
    seed: int | None = None,
    aligned: Aligned = None,
    padding_id: int | None = None,
    tokenizer: Any = None,
    sentences: bool | None = None,
) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    """Returns a transformation for `Dataset.apply` that deletes tokens.

    A sequence stays whole with probability `sequence_keep`. In the others each token goes with
    probability `token`, but one ordinary token always stays. Each pass over the dataset draws
    new noise, so apply it after `cache`.

    It takes a sentence, a vector of ids or strings, or a batch of any of these. A padded batch
    keeps its shape, and so does a vector of fixed length whose padding it was told of.

    Unless `aligned` and `sentences` settle it, it may read the first examples when it is applied.
    It raises an `InputError` if another field may hold tags or positions of the tokens.

    Args:
        sequence_keep: The probability that a sequence stays whole, in [0, 1]. Or the model's
            `UniDropConfig`, in place of both rates.
        token: The probability of dropping a token of the other sequences, in [0, 1).
        protected_ids: Ids that are never dropped. With a `tokenizer`, by default its special ids.
        protected_tokens: Strings that are never dropped.
        word_start_ids: The ids that begin a word. If given, a word's subwords go together.
        fields: Where elements are dicts or tuples: the key or index to drop from, or a list of
            them. Inside a list, a tuple is a path, as in `[(0, "source")]`. By default the inputs
            of `(inputs, labels)`, and in a dict `"token_ids"` or `"input_ids"`.
        seed: Makes the sequence of passes repeatable.
        aligned: Fields with an entry for each token, such as tags, which move with the ids. A dict
            gives each one's padding value. Masks and segment ids with their usual names always do.
            With `[]`, no other field refers to the tokens.
        padding_id: What rows are filled up with. By default the tokenizer's, or else 0.
        tokenizer: A `TextVectorization`, or a tokenizer of keras-hub, Hugging Face or this package.
        sentences: Whether a vector of strings is a batch of sentences rather than one example's
            tokens. By default it is, if over a tenth of the first strings have several words.

    Example:

    ```python
    ids = tf.data.Dataset.from_tensors({"text": [2, 7, 8, 9, 3], "label": 1})
    noisy = ids.cache().apply(ud.data.word_dropout(0.5, 0.2, fields="text", seed=1))
    ```
    """
    special = None if tokenizer is None else vocabulary_of(tokenizer)
    if isinstance(rates := sequence_keep, UniDropConfig):
        if token != 0.2:
            raise InputError("Give either a UniDropConfig or `token`, not both.")
        if not rates.deletes_tokens:
            return lambda dataset: dataset  # There is none, or the model blanks the words itself.
        sequence_keep, token = rates.sequence_keep, rates.token
        if rates.whole_words and word_start_ids is None and special:
            word_start_ids = special.word_starts
    needs_starts = isinstance(rates, UniDropConfig) and rates.whole_words and not word_start_ids
    knows_padding = padding_id is not None or special is not None
    if padding_id is None:
        padding_id = special.padding if special else PAD_ID
    if special:
        given = () if protected_ids is PROTECTED_IDS else protected_ids
        protected_ids = (*given, *special.protected)
    dropper = TokenDropper(
        checks.check_probability("sequence_keep", sequence_keep),
        checks.check_rate("token", token),
        (*protected_ids, checks.check_integer("padding_id", padding_id, minimum=-(2**31))),
        protected_tokens,
        word_start_ids,
        padding_id,
    )
    if sentences is not None:
        checks.check_flag("sentences", sentences)
    if sentences and aligned not in (None, [], (), {}):
        raise InputError(
            "`aligned` fields have an entry for each token, so they need sentences=False."
        )

    def transform(dataset: tf.data.Dataset) -> tf.data.Dataset:
        # These raise here, where tracing would bury the message.
        targets = find_targets(dataset, fields, aligned, sentences, padding_id)
        dtypes = {get(dataset.element_spec, target.path).dtype for target in targets}
        if needs_starts and dtypes != {tf.string}:
            raise InputError("`whole_words` needs a `tokenizer`, or `word_start_ids`.")

        def drop(element: Any, number: tf.Tensor) -> Any:
            for index, target in enumerate(targets):
                field = _FieldDropper(dropper, target, tf.stack([number, index]))
                element = field.drop(element, knows_padding)
            return element

        numbers = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        return mark_word_dropout(tf.data.Dataset.zip(dataset, numbers).map(drop))

    return transform


class _FieldDropper:
    """Drops from one field of one element."""

    def __init__(self, dropper: TokenDropper, target: Target, seed: tf.Tensor) -> None:
        self._dropper = dropper
        self._target = target
        self._seed = seed

    def drop(self, element: Any, knows_padding: bool) -> Any:
        path = self._target.path
        if self._target.is_sentences:
            return replaced(element, path, self._from_sentences(get(element, path)))
        return self._from_tokens(element, knows_padding)

    def _from_tokens(self, element: Any, knows_padding: bool) -> Any:
        target, tokens = self._target, get(element, self._target.path)
        is_vector = tokens.shape.rank == 1
        has_padding = knows_padding or target.mask is not None
        keeps_shape = not is_vector or (has_padding and tokens.shape[0] is not None)

        def rows(path: tuple) -> Any:
            return get(element, path)[None] if is_vector else get(element, path)

        is_padding = None if target.mask is None else ~tf.cast(rows(target.mask), tf.bool)
        stays = self._stays(rows(target.path), is_padding)
        filler = "" if tokens.dtype == tf.string else self._dropper.padding_id
        if is_padding is None:
            is_padding = tf.equal(rows(target.path), filler)
        # Where only a mask tells the padding, the ids show which one it is.
        fills = {
            target.path: filler if knows_padding or not target.mask else None,
            **target.aligned,
        }
        changed = element
        for path, fill in fills.items():
            values = rows(path)
            kept = tf.ragged.boolean_mask(values, stays)
            if keeps_shape and isinstance(values, tf.Tensor):
                fill = _padding_value(values, is_padding) if fill is None else fill
                kept = tf.ensure_shape(kept.to_tensor(fill, shape=tf.shape(values)), values.shape)
            changed = replaced(changed, path, kept[0] if is_vector else kept)
        return changed

    def _stays(self, rows: Any, is_padding: Any = None) -> Any:
        """Returns a boolean for each token of ragged or padded rows."""
        ragged = rows if isinstance(rows, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(rows)
        sequences = tf.cast(tf.gather(ragged.row_starts(), ragged.value_rowids()), tf.int32)
        if is_padding is not None:
            is_padding = tf.reshape(getattr(is_padding, "values", is_padding), [-1])
        stays = self._dropper.stays(ragged.values, sequences, self._seed, is_padding)
        return rows.with_values(stays) if rows is ragged else tf.reshape(stays, tf.shape(rows))

    def _from_sentences(self, texts: tf.Tensor) -> tf.Tensor:
        """Drops words, and in a script without spaces characters, from strings of any shape."""
        marked = tf.strings.regex_replace(tf.reshape(texts, [-1]), rf"[\s{_BREAK}]+", " ")
        word = rf"[{UNSPACED}] ?|[^ {UNSPACED}]+ ?"
        marked = tf.strings.regex_replace(tf.strings.strip(marked), word, rf"\0{_BREAK}")
        words = tf.strings.split(marked, _BREAK)  # Each keeps the space that follows it.
        stays = self._stays(words.with_values(tf.strings.strip(words.values)))
        joined = tf.strings.reduce_join(tf.ragged.boolean_mask(words, stays), axis=1)
        return tf.ensure_shape(tf.reshape(tf.strings.strip(joined), tf.shape(texts)), texts.shape)


def _padding_value(values: tf.Tensor, is_padding: tf.Tensor) -> tf.Tensor:
    """Returns what a field holds at a padded position, or zero if there is none."""
    zero = tf.zeros([1, *tf.unstack(tf.shape(values))[2:]], values.dtype)
    return tf.concat([tf.boolean_mask(values, is_padding), zero], axis=0)[0]
