"""A trained model and its tokenizer, as one thing that translates, is saved and is exported."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop import checks, run_folder
from keras_unidrop.base_translator import BaseTranslator, as_lines, text_chunks
from keras_unidrop.data.tokenizer import Tokenizer, tokenize_start
from keras_unidrop.decoding import metrics, text_search
from keras_unidrop.errors import InputError
from keras_unidrop.export import saved_model
from keras_unidrop.files import PathLike
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.models.transformer import Transformer
from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.tokens import PAD_ID, START_ID
from keras_unidrop.training.loss import token_losses

_TEXT = tf.TensorSpec([None], tf.string)
_NAMED_TEXT = tf.TensorSpec([None], tf.string, "text")
_SCORED_PAIRS = 32
_LONGEST_SOURCE = 4096


class Translator(BaseTranslator):
    """Raw text in, translations out. It follows the model's weights as they train.

    Args:
        model: A `Transformer`.
        tokenizer: The tokenizer that it was trained with.
        beam_size: The beam of calls that name none.
        length_penalty: Their length penalty: a hypothesis scores
            log-probability / length ** `length_penalty`.
        max_source_length: A source is cut to this many subwords, with a warning.

    Example:

    ```python
    translator = ud.Translator(model, tokenizer)
    translator.translate(["Guten Morgen."], beam_size=5)
    ```
    """

    def __init__(
        self,
        model: Transformer,
        tokenizer: Tokenizer,
        *,
        beam_size: int = 5,
        length_penalty: float = 1.0,
        max_source_length: int = 256,
    ) -> None:
        if model.vocabulary_size != tokenizer.vocabulary_size:
            raise InputError(
                f"The model has {model.vocabulary_size} ids and the tokenizer "
                f"{tokenizer.vocabulary_size}. Build the model with "
                "vocabulary_size=tokenizer.vocabulary_size."
            )
        self.model = model
        self.tokenizer = tokenizer
        self.beam_size, self.length_penalty = self._search_settings(beam_size, length_penalty)
        self.max_source_length = checks.check_integer(
            "max_source_length", max_source_length, maximum=_LONGEST_SOURCE
        )
        settings = [tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)]
        traced = functools.partial(tf.function, autograph=False)
        self._traced_search = traced(self._search_graph, input_signature=[_TEXT, *settings])
        self._traced_sums = traced(self._log_probabilities, input_signature=[_TEXT, _TEXT])

    def _search(self, text: tf.Tensor, beam_size: int, length_penalty: float) -> dict[str, Any]:
        return self._traced_search(text, beam_size, length_penalty)

    def _search_graph(self, text: tf.Tensor, beam_size: Any, length_penalty: Any) -> dict[str, Any]:
        stepper = TransformerStepper(self.model)
        return text_search.search_text(
            stepper, self.tokenizer, text, beam_size, length_penalty, self.max_source_length
        )

    def score(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        length_penalty: float | None = None,
    ) -> list[float]:
        """Returns what beam search would score the given translations. Higher is better."""
        sources, translations = as_lines(sources), as_lines(translations)
        metrics.check_aligned(sources, translations, ("sources", "translations"))
        length_penalty = self._search_settings(None, length_penalty)[1]
        scores = []
        chunks = (text_chunks(side, _SCORED_PAIRS) for side in (sources, translations))
        for source, target in zip(*chunks, strict=True):
            totals, lengths, truncated = self._traced_sums(source, target)
            self._warn_of_cuts(truncated)
            scores += (totals / lengths**length_penalty).numpy().tolist()
        return scores

    def _log_probabilities(self, sources: tf.Tensor, targets: tf.Tensor) -> tuple:
        limit = self.max_source_length
        source, source_cut = tokenize_start(self.tokenizer, sources, limit)
        target, target_cut = tokenize_start(self.tokenizer, targets, text_search.cap(limit))
        labels = text_search.with_end(target)
        previous = tf.pad(target.to_tensor(), [[0, 0], [1, 0]], constant_values=START_ID)
        logits = self.model({"source": text_search.with_end(source), "target": previous})
        real = tf.cast(labels != PAD_ID, tf.float32)
        losses = token_losses(labels, tf.cast(logits, tf.float32), 0.0) * real
        return -tf.reduce_sum(losses, 1), tf.reduce_sum(real, 1), source_cut | target_cut

    def settings(self) -> dict[str, Any]:
        """Returns the keyword arguments that this translator was made with."""
        names = ("beam_size", "length_penalty", "max_source_length")
        return {name: getattr(self, name) for name in names}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a run folder, which `keras_unidrop.load` and the command line open.

        Args:
            path: The folder.
            overwrite: Whether to replace a translator that `save` put there before.
        """
        run_folder.save(Path(path), self.model, self.tokenizer, self.settings(), overwrite)

    def export(
        self, path: PathLike, *, beam_size: int | None = None, length_penalty: float | None = None
    ) -> Path:
        """Writes a SavedModel with the tokenizer and the search inside, for TF Serving.

        Args:
            path: The model's base folder. Each export adds the next numbered version to it.
            beam_size: The beam that the export searches with.
            length_penalty: Its length penalty.

        Returns:
            The new version's folder.
        """
        beam_size, length_penalty = self._search_settings(beam_size, length_penalty)
        settings = {**self.settings(), "beam_size": beam_size, "length_penalty": length_penalty}
        plain = Translator(plain_copy(self.model), self.tokenizer, **settings)
        traced = functools.partial(tf.function, input_signature=[_NAMED_TEXT], autograph=False)
        n_best = traced(lambda text: plain._search_graph(text, beam_size, length_penalty))

        def translate(text: tf.Tensor) -> dict[str, tf.Tensor]:
            found = n_best(text)
            return {"translation": found["translations"][:, 0], "score": found["scores"][:, 0]}

        signatures = {"serving_default": traced(translate), "n_best": n_best}
        resources = [*(weight.value for weight in plain.model.weights), self.tokenizer.operations]
        return saved_model.write(Path(path), "translator", signatures, resources, settings)
