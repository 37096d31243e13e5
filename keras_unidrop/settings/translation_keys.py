"""The settings that only translation has, by section."""

from keras_unidrop.settings import file_keys
from keras_unidrop.utils.setting import (
    BOOLEAN,
    COUNT,
    RATE,
    Setting,
    free_setting,
    integer,
    one_of,
    optional,
    text,
)

GENERAL = {
    "start_from": free_setting(
        None, text("MODEL"), "fine-tune this run's translator", flag="--from"
    ),
}
DATA = {
    **file_keys.PAIRS,
    "max_length": Setting(None, optional(integer(2)), "drop pairs with more subwords a side"),
    "pack": Setting(True, BOOLEAN, "put several pairs in each row"),
}
MODEL = {
    "num_decoder_layers": Setting(None, COUNT, "the decoder's depth"),
    "learned_positions": Setting(False, BOOLEAN, "learned rather than sinusoidal positions"),
    "max_positions": Setting(1024, COUNT, "the length of the learned tables of positions"),
}
TRAINING = {
    "batch_tokens": Setting(None, COUNT, "tokens in a translator's batch, over all devices"),
    "label_smoothing": Setting(0.1, RATE, "in the training loss", sweep=(0.0, 0.1, 0.2)),
    "monitor": Setting("val_loss", one_of("val_loss", "val_bleu"), "what ranks checkpoints"),
}
