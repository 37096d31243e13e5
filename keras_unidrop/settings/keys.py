"""Each task's settings, by keys such as `training.steps`. Those of reading are in `file_keys`."""

from collections.abc import Mapping
from typing import Any

from keras_unidrop.dropout.rates import FIELDS
from keras_unidrop.recipe.presets import POOLINGS, PRESETS
from keras_unidrop.recipe.schedules import SCHEDULES
from keras_unidrop.settings import file_keys
from keras_unidrop.tokens import FEWEST_BATCH_TOKENS
from keras_unidrop.utils import checks
from keras_unidrop.utils.setting import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    OFF_AND_ON,
    POSITIVE,
    RATE,
    Setting,
    ValueType,
    free_setting,
    integer,
    one_of,
    optional,
    text,
)

# Those of sacreBLEU's tokenizers that need no download.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "ja-mecab", "ko-mecab", "none")

_PRESET = ValueType(one_of(*PRESETS).check, {"choices": tuple(PRESETS)})
_DEVICES = ValueType(lambda name, value: str(value), {"metavar": "D"})
_NUMBERS = ValueType(checks.check_number_format, {"metavar": "EXAMPLE"})
_PREFIX = ValueType(checks.check_text, {"metavar": "TEXT"})
_CLASS_WEIGHT = ValueType(
    checks.check_class_weight, {"nargs": "+", "action": "extend", "metavar": "LABEL=X"}
)


def _open(value_type: ValueType, help: str, **more: Any) -> Setting:
    """Declares a setting that is `None`, or left to the recipe, unless the user names it."""
    return Setting(None, optional(value_type), help, **more)


def _free(value_type: ValueType, help: str, **more: Any) -> Setting:
    """Declares an open setting that may change between two starts of one run."""
    return _open(value_type, help, identifies_run=False, **more)


def _under(section: str, settings: Mapping[str, Setting]) -> dict[str, Setting]:
    return {f"{section}.{name}": setting for name, setting in settings.items()}


_SHARED = {
    "preset": Setting("mini", _PRESET, "the model's size and its recipe"),
    "seed": Setting(1, integer(minimum=0), "decides the first weights, the order and the noise"),
    "data.vocabulary_size": _open(COUNT, "the most subwords, when training from scratch"),
    "data.pool_size": _open(
        COUNT, "the most unlabelled or monolingual texts to use (default: by the budget)"
    ),
    "model.num_encoder_layers": _open(COUNT, "the encoder's depth"),
    "model.hidden_dim": _open(COUNT, "the model's width"),
    "model.intermediate_dim": _open(COUNT, "the feed-forward networks' inner width"),
    "model.num_heads": _open(COUNT, "the heads in each attention"),
    "model.normalize_first": _open(BOOLEAN, "pre-norm rather than post-norm"),
    "model.activation": Setting(
        "relu", one_of("relu", "gelu", "gelu_tanh", "silu"), "in the feed-forward networks"
    ),
    **_under("unidrop", FIELDS),
    "training.steps": _free(COUNT, "train for so many updates"),
    "training.epochs": _free(COUNT, "train for so many passes over the data"),
    "training.minutes": _free(POSITIVE, "train for so long"),
    "training.patience": _free(COUNT, "stop after so many validations without a gain"),
    "training.accumulation_steps": Setting(1, COUNT, "batches in an update"),
    "training.peak_rate": _open(POSITIVE, "the learning rate after the warm-up"),
    "training.warmup_steps": _open(
        COUNT, "the warm-up's length (default: at most a fifth of the run)"
    ),
    "training.schedule": _open(
        one_of(*SCHEDULES),
        "how the learning rate falls (default: linear, to zero at the end of the budget)",
    ),
    "training.weight_decay": _open(NON_NEGATIVE, "decoupled weight decay", sweep=(0.0, 0.01, 0.1)),
    "training.consistency": Setting(
        0.0, NON_NEGATIVE, "R-Drop's weight: two passes a batch", sweep=(0.0, 1.0, 3.0, 5.0)
    ),
    "training.labelled_share": _open(
        RATE,
        "beside such texts, the labelled data's share of a pass (default: 0.15, or 0.3 of pairs)",
    ),
    "training.lora": _open(
        COUNT, "freeze the model that it starts from, and learn changes of this rank"
    ),
    "training.clip_norm": _open(POSITIVE, "the largest global norm of the gradient"),
    "training.precision": Setting(
        "auto",
        one_of("auto", "float32", "mixed_bfloat16", "mixed_float16"),
        "what training multiplies in. auto is bfloat16 where that is faster",
    ),
    "training.devices": free_setting(
        "auto", _DEVICES, "auto, cpu, a number, or names such as gpu:0,gpu:1"
    ),
    "training.validate_every": _open(COUNT, "updates between validations"),
    "training.keep": free_setting(5, COUNT, "how many of the best checkpoints to keep and average"),
    "training.checkpoint_steps": _free(COUNT, "also save after each so many updates"),
    "training.checkpoint_minutes": free_setting(5.0, optional(POSITIVE), "also save this often"),
    "training.tensorboard": free_setting(
        False, BOOLEAN, "write TensorBoard logs into the run folder"
    ),
}
_TRANSLATION = {
    "pretrained": _free(
        text("NAME"), "a Marian, T5, BART or NLLB translator: a Hugging Face name or a folder"
    ),
    "source_prefix": _open(_PREFIX, "words that tell a pretrained model such as T5 its task"),
    "source_language": _open(text("CODE"), "for a pretrained model of many languages"),
    "target_language": _open(text("CODE"), "for a pretrained model of many languages"),
    "start_from": _free(text("MODEL"), "fine-tune this run or export", flag="--from"),
    **_under("data", file_keys.PAIRS),
    "data.max_length": _open(integer(2), "drop pairs with more subwords a side"),
    "data.copy": _open(
        BOOLEAN, "learn to copy numbers, fields, tags and names (default: if the targets do)"
    ),
    "data.source_numbers": _open(_NUMBERS, "how sources write 1,000.5 (default: as the data's do)"),
    "data.target_numbers": _open(_NUMBERS, "how translations write it, or keep to convert nothing"),
    "data.split_sentences": _open(
        BOOLEAN,
        "have the translator split lines into sentences (default: if the data is single ones)",
    ),
    "data.pack": Setting(True, BOOLEAN, "put several pairs in each row"),
    "model.num_decoder_layers": _open(COUNT, "the decoder's depth"),
    "model.learned_positions": Setting(False, BOOLEAN, "learned rather than sinusoidal positions"),
    "model.max_positions": Setting(1024, COUNT, "the length of the learned tables of positions"),
    "training.batch_tokens": _open(
        integer(FEWEST_BATCH_TOKENS), "tokens in a translator's batch, over all devices"
    ),
    "training.label_smoothing": Setting(0.1, RATE, "in the training loss", sweep=(0.0, 0.1, 0.2)),
    "training.monitor": Setting(
        "val_loss", one_of("val_loss", "val_bleu"), "what ranks checkpoints"
    ),
    "training.bleu_tokenize": _open(
        one_of(*BLEU_TOKENIZERS), "BLEU's tokenizer (default: by the target's script)"
    ),
}
_CLASSIFICATION = {
    "pretrained": _free(
        text("NAME"), "an encoder such as BERT or MPNet: a Hugging Face name or a folder"
    ),
    "start_from": _free(
        text("MODEL"), "fine-tune this run's classifier, also for new labels", flag="--from"
    ),
    **_under("data", file_keys.LABELLED),
    "data.regression": _open(BOOLEAN, "whether the labels are scores"),
    "data.max_length": _open(
        integer(8), "cut examples to so many subwords (default: 128, or more for long texts)"
    ),
    "data.pack": _open(
        BOOLEAN, "put several texts in each row (default: unless --window or --adversarial)"
    ),
    "model.max_positions": Setting(512, COUNT, "the length of the learned table of positions"),
    "model.pooling": _open(
        one_of(*POOLINGS),
        "from tokens to labels (default: smooth_max for several labels from scratch, else mean)",
    ),
    "model.window": _open(
        integer(8), "read long texts in windows of so many subwords, by default up to 8 of them"
    ),
    "training.fit_head": _open(
        BOOLEAN,
        "start the head as a linear model of the frozen features (default: where that helps)",
        sweep=OFF_AND_ON,
    ),
    "training.refit_head": _free(
        BOOLEAN,
        "at the end, fit the head anew (default: for classes on a pretrained encoder)",
        sweep=OFF_AND_ON,
    ),
    "training.label_smoothing": _open(
        RATE,
        "in the training loss of classes (default: 0.1, and 0 if pretrained)",
        sweep=(0.0, 0.1, 0.2),
    ),
    "training.adversarial": Setting(
        0.0,
        NON_NEGATIVE,
        "train on each batch again, with its embeddings shifted so far (try 0.5)",
        sweep=(0.0, 0.5, 1.0),
    ),
    "training.ngrams": _free(
        BOOLEAN,
        "at the end, blend in a linear model of n-grams (default: from scratch)",
        sweep=OFF_AND_ON,
    ),
    "training.refit_ngrams": _free(
        BOOLEAN, "then let it learn the held-out tenth too (default: with one label a text)"
    ),
    "training.class_weight": _open(_CLASS_WEIGHT, "balanced, or as in rare=5 usual=1"),
    "training.batch_size": Setting(32, COUNT, "examples in a classifier's batch, over all devices"),
    "training.monitor": _open(
        one_of("val_loss", "val_accuracy", "val_micro_f1"),
        "what ranks checkpoints (default: val_accuracy or val_micro_f1, and val_loss for scores)",
    ),
}

# By the kind of model that the task trains, which is what stored files call it.
KEYS = {"translator": _SHARED | _TRANSLATION, "classifier": _SHARED | _CLASSIFICATION}


def flag_of(key: str, setting: Setting) -> str:
    """Returns a setting's flag, such as `--hidden-dim` or `--unidrop-qkv`."""
    name = key.replace(".", "_") if key.startswith("unidrop.") else key.rpartition(".")[2]
    return setting.flag or "--" + name.replace("_", "-")
