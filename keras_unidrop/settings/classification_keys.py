"""The settings that only classification has, by section."""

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
    recipe_setting,
    text,
)

GENERAL = {
    "pretrained": free_setting(
        None, text("NAME"), "a BERT or RoBERTa encoder: a Hugging Face name or a folder"
    ),
}
DATA = {
    **file_keys.LABELLED,
    "regression": Setting(None, optional(BOOLEAN), "whether the labels are scores"),
    "max_length": Setting(128, integer(8), "cut examples to so many subwords"),
}
MODEL = {"max_positions": Setting(512, COUNT, "the length of the learned table of positions")}
TRAINING = {
    "fit_head": recipe_setting(
        None,
        BOOLEAN,
        "start the head as a linear model of the frozen features (default: if pretrained)",
        before_added=False,
    ),
    "label_smoothing": recipe_setting(
        None,
        RATE,
        "in the training loss of classes (default: 0.1, and 0 if pretrained)",
        sweep=(0.0, 0.1, 0.2),
        before_added=0.0,
    ),
    "batch_size": Setting(32, COUNT, "examples in a classifier's batch, over all devices"),
    "monitor": Setting(
        None,
        optional(one_of("val_loss", "val_accuracy")),
        "what ranks checkpoints (default: val_accuracy, and val_loss for scores)",
    ),
}
