"""Each task's settings: those that all tasks share, joined with its own and the dropout rates."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import FIELDS, UniDropConfig
from keras_unidrop.recipe.presets import PRESETS, Preset, classifier_recipe
from keras_unidrop.recipe.schedules import SCHEDULES
from keras_unidrop.settings import classification_keys, translation_keys
from keras_unidrop.utils.setting import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    Setting,
    ValueType,
    free_setting,
    integer,
    one_of,
    optional,
    recipe_setting,
)

BUDGETS = ("steps", "epochs", "minutes")
_DEFAULT_WINDOWS, _LONGEST_DEFAULT = 8, 4096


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


_PRESET = ValueType(one_of(*PRESETS).check, {"choices": tuple(PRESETS)})
_DEVICES = ValueType(lambda name, value: str(value), {"metavar": "D"})

_GENERAL = {
    "preset": Setting("mini", _PRESET, "the model's size and its recipe"),
    "seed": Setting(1, integer(minimum=0), "decides the first weights, the order and the noise"),
}
_DATA = {
    "vocabulary_size": Setting(None, COUNT, "the most subwords, when training from scratch"),
}
_MODEL = {
    "num_encoder_layers": Setting(None, COUNT, "the encoder's depth"),
    "hidden_dim": Setting(None, COUNT, "the model's width"),
    "intermediate_dim": Setting(None, COUNT, "the feed-forward networks' inner width"),
    "num_heads": Setting(None, COUNT, "the heads in each attention"),
    "normalize_first": Setting(None, BOOLEAN, "pre-norm rather than post-norm"),
    "activation": Setting(
        "relu", one_of("relu", "gelu", "gelu_tanh", "silu"), "in the feed-forward networks"
    ),
}
_TRAINING = {
    "steps": free_setting(None, optional(COUNT), "updates"),
    "epochs": free_setting(None, optional(COUNT), "passes over the data"),
    "minutes": free_setting(None, optional(POSITIVE), "training time"),
    "patience": free_setting(
        None, optional(COUNT), "stop after so many validations without a gain"
    ),
    "accumulation_steps": Setting(1, COUNT, "batches in an update"),
    "peak_rate": recipe_setting(None, POSITIVE, "the learning rate after the warm-up"),
    "warmup_steps": recipe_setting(None, COUNT, "the warm-up's length"),
    "schedule": recipe_setting(
        None,
        optional(one_of(*SCHEDULES)),
        "how the learning rate falls (default: linear, to zero at the end of the budget)",
        before_added="inverse_sqrt",
    ),
    "weight_decay": recipe_setting(
        None, NON_NEGATIVE, "decoupled weight decay", sweep=(0.0, 0.01, 0.1)
    ),
    "decay_vectors": recipe_setting(
        False, BOOLEAN, "decay biases and norms too", before_added=True
    ),
    "consistency": Setting(
        0.0, NON_NEGATIVE, "R-Drop's weight: two passes a batch", sweep=(0.0, 1.0, 3.0, 5.0)
    ),
    "clip_norm": recipe_setting(
        None, optional(POSITIVE), "the largest global norm of the gradient"
    ),
    "precision": Setting(
        "float32", one_of("float32", "mixed_float16", "mixed_bfloat16"), "Keras's dtype policy"
    ),
    "devices": free_setting("auto", _DEVICES, "auto, cpu, a number, or names such as gpu:0,gpu:1"),
    "validate_every": Setting(None, optional(COUNT), "updates between validations"),
    "keep": free_setting(5, COUNT, "how many of the best checkpoints to keep and average"),
    "checkpoint_steps": free_setting(None, optional(COUNT), "also save after each so many updates"),
    "checkpoint_minutes": free_setting(5.0, optional(POSITIVE), "also save this often"),
    "tensorboard": free_setting(False, BOOLEAN, "write TensorBoard logs into the run folder"),
}


def _keys(task: ModuleType) -> dict[str, Setting]:
    """Joins one task's own settings, by section, with those that all tasks share."""
    return {
        **_GENERAL,
        **task.GENERAL,
        **_under("data", task.DATA | _DATA),
        **_under("model", _MODEL | task.MODEL),
        **_under("unidrop", FIELDS),
        **_under("training", _TRAINING | task.TRAINING),
    }


def _translation_defaults(preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    # The task chooses the schedule, once it knows whether there is a budget.
    recipe = {**preset.translator_recipe(), "batch_tokens": preset.batch_tokens, "schedule": None}
    return _under("model", preset.architecture()) | _under("training", recipe)


def _classification_defaults(preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    size = _under("model", preset.classifier_architecture())
    width, layers = ({**size, **given}[f"model.{n}"] for n in ("hidden_dim", "num_encoder_layers"))
    is_pretrained = bool(given.get("pretrained") or given.get("start_from"))
    recipe = classifier_recipe(width, layers, is_pretrained)
    if window := given.get("model.window"):
        size["data.max_length"] = min(_DEFAULT_WINDOWS * window, _LONGEST_DEFAULT)
    return size | _under(
        "training",
        {**recipe, "fit_head": is_pretrained, "label_smoothing": 0.0 if is_pretrained else 0.1},
    )


TRANSLATION = Schema(_keys(translation_keys), _translation_defaults, Preset.translator_rates)
CLASSIFICATION = Schema(
    _keys(classification_keys), _classification_defaults, Preset.classifier_rates
)

# By the kind of model that the task trains, which is what stored files call it.
SCHEMAS = {"translator": TRANSLATION, "classifier": CLASSIFICATION}
