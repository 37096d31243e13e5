"""Every setting of a run, declared once. The dropout rates are declared in `config.py`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from keras_unidrop.config import FIELDS, UniDropConfig
from keras_unidrop.presets import PRESETS, Preset, classifier_recipe
from keras_unidrop.schedules import SCHEDULES
from keras_unidrop.utils import setting
from keras_unidrop.utils.setting import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    RATE,
    Setting,
    ValueType,
    integer,
    one_of,
    optional,
    text,
)

BUDGETS = ("steps", "epochs", "minutes")


class Schema(NamedTuple):
    """One task's settings.

    Attributes:
        keys: The settings, by keys such as `training.steps`.
        from_preset: Returns the defaults that depend on the preset and on the given settings.
        fill_rates: Fills in the dropout rates that were left to the preset and the task.
    """

    keys: dict[str, Setting]
    from_preset: Callable[[Preset, Mapping[str, Any]], dict[str, Any]]
    fill_rates: Callable[[Preset, UniDropConfig], UniDropConfig]


def _under(section: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{section}.{name}": value for name, value in values.items()}


# These may change between two starts of one run. Data counts by its content, not by its paths.
_free = partial(Setting, identifies_run=False)
_recipe = partial(Setting, in_recipe=True)

_FILE = text("F")
_PRESET = ValueType(one_of(*PRESETS).check, {"choices": tuple(PRESETS)})
_DEVICES = ValueType(lambda name, value: str(value), {"metavar": "D"})

_GENERAL = {
    "preset": Setting("mini", _PRESET, "the model's size and its recipe"),
    "seed": Setting(1, integer(minimum=0), "decides the first weights, the order and the noise"),
}
_DATA = {
    "tfds": _free(None, text("NAME"), "in place of files: a TensorFlow Datasets name or folder"),
    "tfds_dir": _free(None, text("DIR"), "where TFDS keeps its data"),
    "encoding": _free(None, text("NAME"), "the files' encoding (default: UTF-8)"),
    "vocabulary_size": Setting(None, COUNT, "the most subwords, when training from scratch"),
}
_MODEL = {
    "num_encoder_layers": Setting(None, COUNT, "the encoder's depth"),
    "hidden_dim": Setting(None, COUNT, "the model's width"),
    "intermediate_dim": Setting(None, COUNT, "the feed-forward networks' inner width"),
    "num_heads": Setting(None, COUNT, "the heads in each attention"),
    "normalize_first": Setting(None, BOOLEAN, "pre-norm rather than post-norm"),
    "activation": Setting("relu", one_of("relu", "gelu", "silu"), "in the feed-forward networks"),
}
_TRAINING = {
    "steps": _free(None, optional(COUNT), "updates"),
    "epochs": _free(None, optional(COUNT), "passes over the data"),
    "minutes": _free(None, optional(POSITIVE), "training time"),
    "patience": _free(None, optional(COUNT), "stop after so many validations without a gain"),
    "accumulation_steps": Setting(1, COUNT, "batches in an update"),
    "peak_rate": _recipe(None, POSITIVE, "the learning rate after the warm-up"),
    "warmup_steps": _recipe(None, COUNT, "the warm-up's length"),
    "schedule": _recipe(
        None,
        optional(one_of(*SCHEDULES)),
        "how the learning rate falls (default: linear, to zero at the end of the budget)",
        before_added="inverse_sqrt",
    ),
    "weight_decay": _recipe(None, NON_NEGATIVE, "decoupled weight decay", sweep=(0.0, 0.01, 0.1)),
    "decay_vectors": _recipe(False, BOOLEAN, "decay biases and norms too", before_added=True),
    "consistency": Setting(
        0.0, NON_NEGATIVE, "R-Drop's weight: two passes a batch", sweep=(0.0, 1.0, 3.0, 5.0)
    ),
    "clip_norm": _recipe(None, optional(POSITIVE), "the largest global norm of the gradient"),
    "precision": Setting(
        "float32", one_of("float32", "mixed_float16", "mixed_bfloat16"), "Keras's dtype policy"
    ),
    "devices": _free("auto", _DEVICES, "auto, cpu, a number, or names such as gpu:0,gpu:1"),
    "validate_every": Setting(None, optional(COUNT), "updates between validations"),
    "keep": _free(5, COUNT, "how many of the best checkpoints to keep and average"),
    "checkpoint_steps": _free(None, optional(COUNT), "also save after each so many updates"),
    "checkpoint_minutes": _free(5.0, optional(POSITIVE), "also save this often"),
    "tensorboard": _free(False, BOOLEAN, "write TensorBoard logs into the run folder"),
}


def _keys(
    general: dict[str, Setting],
    data: dict[str, Setting],
    model: dict[str, Setting],
    training: dict[str, Setting],
) -> dict[str, Setting]:
    """Joins one task's own settings, by section, with those that all tasks share."""
    return {
        **_GENERAL,
        **general,
        **_under("data", data | _DATA),
        **_under("model", _MODEL | model),
        **_under("unidrop", FIELDS),
        **_under("training", _TRAINING | training),
    }


def _translation_defaults(preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    # The task chooses the schedule, once it knows whether there is a budget.
    recipe = {**preset.translator_recipe(), "batch_tokens": preset.batch_tokens, "schedule": None}
    return _under("model", preset.architecture()) | _under("training", recipe)


def _classification_defaults(preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    size = _under("model", preset.classifier_architecture())
    width, layers = ({**size, **given}[f"model.{n}"] for n in ("hidden_dim", "num_encoder_layers"))
    is_pretrained = bool(given.get("pretrained"))
    recipe = classifier_recipe(width, layers, is_pretrained)
    return size | _under(
        "training",
        {**recipe, "fit_head": is_pretrained, "label_smoothing": 0.0 if is_pretrained else 0.1},
    )


_TRANSLATION_KEYS = _keys(
    general={
        "start_from": _free(None, text("MODEL"), "fine-tune this run's translator", flag="--from"),
    },
    data={
        "source": _free(None, _FILE, "source sentences, one a line"),
        "target": _free(None, _FILE, "their translations"),
        "tsv": _free(None, _FILE, "or: one tab-separated file"),
        "valid_source": _free(None, _FILE, "validation sentences (default: some are held out)"),
        "valid_target": _free(None, _FILE, "their translations"),
        "valid_tsv": _free(None, _FILE, "or: one tab-separated file"),
        "columns": _free([0, 1], setting.TWO_COLUMNS, "the TSV's two, by name or from 0"),
        "header": _free(None, optional(BOOLEAN), "whether the TSV has one (default: find out)"),
        "languages": _free(None, optional(setting.TWO_LANGUAGES), "the TFDS source and target"),
        "max_length": Setting(None, optional(integer(2)), "drop pairs with more subwords a side"),
        "pack": Setting(True, BOOLEAN, "put several pairs in each row"),
    },
    model={
        "num_decoder_layers": Setting(None, COUNT, "the decoder's depth"),
        "learned_positions": Setting(False, BOOLEAN, "learned rather than sinusoidal positions"),
        "max_positions": Setting(1024, COUNT, "the length of the learned tables of positions"),
    },
    training={
        "batch_tokens": Setting(None, COUNT, "tokens in a translator's batch, over all devices"),
        "label_smoothing": Setting(0.1, RATE, "in the training loss", sweep=(0.0, 0.1, 0.2)),
        "monitor": Setting("val_loss", one_of("val_loss", "val_bleu"), "what ranks checkpoints"),
    },
)
_CLASSIFICATION_KEYS = _keys(
    general={
        "pretrained": _free(
            None, text("NAME"), "a BERT or RoBERTa encoder: a Hugging Face name or a folder"
        ),
    },
    data={
        "train": _free(None, _FILE, "CSV, TSV, JSON Lines or `label text` lines"),
        "valid": _free(None, _FILE, "validation examples (default: a tenth is held out)"),
        "text": _free(None, optional(setting.COLUMNS), "the text's column, or a pair's two"),
        "label": _free(None, optional(setting.COLUMN), "the label's column, by name or from 0"),
        "regression": Setting(None, optional(BOOLEAN), "whether the labels are scores"),
        "max_length": Setting(128, integer(8), "cut examples to so many subwords"),
    },
    model={"max_positions": Setting(512, COUNT, "the length of the learned table of positions")},
    training={
        "fit_head": _recipe(
            None,
            BOOLEAN,
            "start the head as a linear model of the frozen features (default: if pretrained)",
            before_added=False,
        ),
        "label_smoothing": _recipe(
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
    },
)

TRANSLATION = Schema(_TRANSLATION_KEYS, _translation_defaults, Preset.translator_rates)
CLASSIFICATION = Schema(_CLASSIFICATION_KEYS, _classification_defaults, Preset.classifier_rates)

# By the kind of model that the task trains, which is what stored files call it.
SCHEMAS = {"translator": TRANSLATION, "classifier": CLASSIFICATION}
