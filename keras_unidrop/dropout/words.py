"""Two-stage data dropout in the model: the `blank` form. `data/` has the `delete` form."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop.dropout.noise import Key, NoiseLayer, overriding_mask, random_bits, survives
from keras_unidrop.tokens import PROTECTED_IDS
from keras_unidrop.utils import checks, segments
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class WordDropout(NoiseLayer):
    """Zeroes the embeddings of some tokens and keeps their positions.

    A sentence stays whole with probability `sequence_keep`. In the others each token goes with
    probability `token`, but one ordinary token always stays. Nothing is rescaled. Masked
    positions are left alone, and the Keras mask passes through.

    Args:
        sequence_keep: The probability that a sentence stays whole, in [0, 1].
        token: The probability of dropping a token of the other sentences, in [0, 1).
        protected_ids: Ids that are never dropped. It takes `token_ids` to tell them.
        word_start_ids: The ids that begin a word. If given, a word's subwords go together.
        seed: Makes the draws repeatable.

    Call arguments:
        inputs: Embeddings, `(batch, length, width)`.
        token_ids: Their ids, `(batch, length)`. Without them every position is ordinary.
        segment_ids: `(batch, length)`, for rows that hold several sentences.

    Example:

    ```python
    ids = keras.ops.array([[2, 7, 8, 9, 3, 0]])
    embeddings = keras.layers.Embedding(10, 4, mask_zero=True)(ids)
    ud.layers.WordDropout(sequence_keep=0.5, token=0.2)(embeddings, ids, training=True)
    ```

    Reference: Wu et al., 2021, https://arxiv.org/abs/2104.04946
    """

    def __init__(
        self,
        sequence_keep: float = 0.5,
        token: float = 0.2,
        protected_ids: Sequence[int] = PROTECTED_IDS,
        word_start_ids: Sequence[int] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed=seed, **kwargs)
        self.sequence_keep = checks.check_probability("sequence_keep", sequence_keep)
        self.token = checks.check_rate("token", token)
        self.protected_ids = np.array(protected_ids, "int32")
        self.word_start_ids = None if word_start_ids is None else np.array(word_start_ids, "int32")
        self.input_spec = keras.InputSpec(ndim=3)
        self.built = True

    def call(
        self,
        inputs: Tensor,
        token_ids: Tensor | None = None,
        segment_ids: Tensor | None = None,
        mask: Tensor | None = None,
        inputs_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        if token_ids is None and self.word_start_ids is not None:
            raise ValueError("WordDropout with `word_start_ids` must be called with `token_ids`.")
        if self.token == 0 or self.sequence_keep == 1:
            return inputs
        segment_ids = segments.resolve_segments(segment_ids, mask, inputs_mask)
        if not training:
            factors = overriding_mask(self, inputs, token_ids, segment_ids)
            return inputs if factors is None else inputs * factors
        if segment_ids is None:
            segment_ids = segments.whole_rows(inputs)
        dropped = self._draw(self.next_key(), token_ids, segment_ids)
        return ops.where(dropped[..., None], ops.zeros((), inputs.dtype), inputs)

    def units(self, token_ids: Tensor | None, segment_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Returns whether each token may be dropped, and a number that a word's tokens share."""
        ordinary = segment_ids > 0
        if token_ids is not None:
            protected = _is_among(token_ids, self.protected_ids)
            ordinary = ops.logical_and(ordinary, ops.logical_not(protected))
        word = segments.element_index(ops.shape(segment_ids))
        if self.word_start_ids is not None:
            first = segments.positions_in_sentence(segment_ids) == 0
            starts = ops.logical_or(first, _is_among(token_ids, self.word_start_ids))
            word = ops.reshape(ops.cumsum(ops.cast(starts, "int32")), ops.shape(segment_ids))
        return ordinary, word

    def _draw(self, key: Key, token_ids: Tensor | None, segment_ids: Tensor) -> Tensor:
        """Returns `(batch, length)`, true for the tokens to drop."""
        ordinary, word = self.units(token_ids, segment_ids)
        together = segments.same_sentence(segment_ids, segment_ids)  # (batch, length, length)
        # Even indices draw for sentences and odd ones for words.
        sentence_bits = random_bits(key, 2 * segments.sentence_index(segment_ids))
        word_bits = random_bits(key, 2 * word + 1)
        rivals = ops.logical_and(together, ordinary[:, None, :])
        highest = ops.max(word_bits[:, None, :] * ops.cast(rivals, word_bits.dtype), -1)
        stays = ops.logical_or(survives(word_bits, self.token), word_bits == highest)
        exposed = ops.logical_and(ordinary, survives(sentence_bits, self.sequence_keep))
        return ops.logical_and(exposed, ops.logical_not(stays))

    def get_config(self) -> dict[str, Any]:
        starts = None if self.word_start_ids is None else self.word_start_ids.tolist()
        return {
            **super().get_config(),
            "sequence_keep": self.sequence_keep,
            "token": self.token,
            "protected_ids": self.protected_ids.tolist(),
            "word_start_ids": starts,
        }


def _is_among(token_ids: Tensor, ids: np.ndarray) -> Tensor:
    table = np.zeros(ids.max(initial=0) + 2, bool)
    table[ids] = True
    return ops.take(table, ops.minimum(token_ids, len(table) - 1))
