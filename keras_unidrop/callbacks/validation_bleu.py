"""BLEU on validation data, as a log of `fit`."""

from typing import Any

import keras


class ValidationBleu(keras.callbacks.Callback):
    """Adds `val_bleu` to each epoch's logs, for `Checkpoint` or `EarlyStopping` to monitor.

    Args:
        translator: A `Translator` of the model that is being trained.
        pairs: A dataset of `(source, reference)` strings.
        beam_size: The beam to translate them with.
    """

    def __init__(self, translator: Any, pairs: Any, *, beam_size: int = 1) -> None:
        from keras_unidrop.data.autotune import without_autotuning  # It needs TensorFlow.

        super().__init__()
        self._translator = translator
        self._sides = tuple(zip(*without_autotuning(pairs).as_numpy_iterator(), strict=True))
        self._beam_size = beam_size

    def score(self) -> float:
        """Returns the BLEU of the model's present weights."""
        return self._translator.evaluate(*self._sides, beam_size=self._beam_size)["bleu"]

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        if logs is not None:
            logs["val_bleu"] = self.score()
