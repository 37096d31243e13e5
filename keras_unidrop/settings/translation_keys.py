"""The settings that only translation has, by section."""

from keras_unidrop.settings import file_keys
from keras_unidrop.tokens import FEWEST_BATCH_TOKENS
from keras_unidrop.utils.setting import (
    BOOLEAN,
    COUNT,
    RATE,
    Setting,
    free_setting,
    integer,
    one_of,
    optional,
    recipe_setting,
    text,
)

# Those of sacreBLEU's tokenizers that need no further package and no download.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none")

GENERAL = {
    "start_from": free_setting(
        None, text("MODEL"), "fine-tune this translator: a run or an export", flag="--from"
    ),
}
DATA = {
    **file_keys.PAIRS,
    "max_length": Setting(None, optional(integer(2)), "drop pairs with more subwords a side"),
    "copy": recipe_setting(
        None,
        optional(BOOLEAN),
        "learn to copy numbers, addresses and names (default: if the data's targets do)",
        before_added=False,
    ),
    "split_sentences": recipe_setting(
        None,
        optional(BOOLEAN),
        "have the translator split lines into sentences (default: if the data is single ones)",
        before_added=False,
    ),
    "pack": Setting(True, BOOLEAN, "put several pairs in each row"),
}
MODEL = {
    "num_decoder_layers": Setting(None, COUNT, "the decoder's depth"),
    "learned_positions": Setting(False, BOOLEAN, "learned rather than sinusoidal positions"),
    "max_positions": Setting(1024, COUNT, "the length of the learned tables of positions"),
}
TRAINING = {
    "batch_tokens": Setting(
        None, integer(FEWEST_BATCH_TOKENS), "tokens in a translator's batch, over all devices"
    ),
    "label_smoothing": Setting(0.1, RATE, "in the training loss", sweep=(0.0, 0.1, 0.2)),
    "monitor": Setting("val_loss", one_of("val_loss", "val_bleu"), "what ranks checkpoints"),
    "bleu_tokenize": recipe_setting(
        None,
        optional(one_of(*BLEU_TOKENIZERS)),
        "BLEU's tokenizer (default: by the target's script)",
        before_added="13a",
    ),
}
