"""BLEU on validation data, as a log of `fit`."""

from typing import Any

import keras

from keras_unidrop.evaluation.translation import bleu_metric


class ValidationBleu(keras.callbacks.Callback):
    """Adds `val_bleu` to each epoch's logs, for `Checkpoint` or `EarlyStopping` to monitor.

    Args:
        translator: A `Translator` of the model that is being trained.
        pairs: A dataset or a list of `(source, reference)` strings.
        beam_size: The beam to translate them with.
        tokenize: BLEU's tokenizer. By default the one that suits the references' script.
    """

    def __init__(
        self, translator: Any, pairs: Any, *, beam_size: int = 1, tokenize: str | None = None
    ) -> None:
        from keras_unidrop.data.in_memory import as_pairs  # It needs TensorFlow.

        super().__init__()
        if tokenize is not None:
            bleu_metric(tokenize)
        self._translator = translator
        self._sides = tuple(zip(*as_pairs(pairs), strict=True))
        self._options = {"beam_size": beam_size, "tokenize": tokenize}

    def score(self) -> float:
        """Returns the BLEU of the model's present weights."""
        return self._translator.evaluate(*self._sides, **self._options)["bleu"]

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        if logs is not None:
            logs["val_bleu"] = self.score()
