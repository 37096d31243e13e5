"""The settings that only classification has, by section."""

from keras_unidrop.recipe.presets import POOLINGS
from keras_unidrop.settings import file_keys
from keras_unidrop.utils import checks
from keras_unidrop.utils.setting import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    OFF_AND_ON,
    RATE,
    Setting,
    ValueType,
    free_setting,
    integer,
    one_of,
    optional,
    recipe_setting,
    text,
)

_CLASS_WEIGHT = ValueType(
    checks.check_class_weight, {"nargs": "+", "action": "extend", "metavar": "LABEL=X"}
)

GENERAL = {
    "pretrained": free_setting(
        None, text("NAME"), "a BERT, DistilBERT or RoBERTa encoder: a Hugging Face name or a folder"
    ),
    "start_from": free_setting(
        None, text("MODEL"), "fine-tune this run's classifier, also for new labels", flag="--from"
    ),
}
DATA = {
    **file_keys.LABELLED,
    "regression": Setting(None, optional(BOOLEAN), "whether the labels are scores"),
    "max_length": Setting(128, integer(8), "cut examples to so many subwords"),
    "split_by_text": recipe_setting(
        True, BOOLEAN, "hold out only texts that are not in training too", before_added=False
    ),
}
MODEL = {
    "max_positions": Setting(512, COUNT, "the length of the learned table of positions"),
    "pooling": recipe_setting(
        None,
        optional(one_of(*POOLINGS)),
        "from tokens to labels (default: smooth_max for several labels from scratch, else mean)",
        before_added="mean",
    ),
    "window": Setting(
        None,
        optional(integer(8)),
        "read long texts in windows of so many subwords, by default up to 8 of them",
    ),
}
TRAINING = {
    "fit_head": recipe_setting(
        None,
        BOOLEAN,
        "start the head as a linear model of the frozen features (default: where that helps)",
        sweep=OFF_AND_ON,
        before_added=False,
    ),
    "refit_head": recipe_setting(
        None,
        optional(BOOLEAN),
        "at the end, fit the head anew (default: with auto, for classes on a pretrained encoder)",
        sweep=OFF_AND_ON,
        before_added=False,
    ),
    "label_smoothing": recipe_setting(
        None,
        RATE,
        "in the training loss of classes (default: 0.1, and 0 if pretrained)",
        sweep=(0.0, 0.1, 0.2),
        before_added=0.0,
    ),
    "adversarial": recipe_setting(
        0.0,
        NON_NEGATIVE,
        "train on each batch again, with its embeddings shifted so far (try 0.5)",
        sweep=(0.0, 0.5, 1.0),
        before_added=0.0,
    ),
    "ngrams": recipe_setting(
        None,
        optional(BOOLEAN),
        "at the end, blend in a linear model of n-grams (default: from scratch, with auto)",
        sweep=OFF_AND_ON,
        before_added=False,
    ),
    "refit_ngrams": recipe_setting(
        None,
        optional(BOOLEAN),
        "then let it learn the held-out tenth too (default: with one label a text)",
        before_added=False,
    ),
    "class_weight": Setting(None, optional(_CLASS_WEIGHT), "balanced, or as in rare=5 usual=1"),
    "batch_size": Setting(32, COUNT, "examples in a classifier's batch, over all devices"),
    "monitor": Setting(
        None,
        optional(one_of("val_loss", "val_accuracy", "val_micro_f1")),
        "what ranks checkpoints (default: val_accuracy or val_micro_f1, and val_loss for scores)",
    ),
}
