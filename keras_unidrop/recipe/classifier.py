"""A classifier's recipe. docs/recipe.md gives the reasons."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe import budget
from keras_unidrop.recipe.presets import get_preset
from keras_unidrop.recipe.rates import choose_for_classifier
from keras_unidrop.recipe.schedules import SCHEDULES
from keras_unidrop.recipe.values import Draft, Recipe, Request

# A head that was trained on more examples is not replaced by one that is fitted on so many.
MOST_REFIT_EXAMPLES = 20_000

_FINE_TUNING_EPOCHS, _EPOCHS, _EPOCHS_WITHOUT_AN_END = 6, 30, 100
_MAX_LENGTH, _WINDOWS, _LONGEST_DEFAULT = 128, 8, 4096
_MOST_ATTENTION_WEIGHTS = 2e8  # In a batch. Training keeps several copies, which take some GB.
_MANY_CLASSES = 20  # From here on, fine-tuning is too short to learn a random head.
_MOST_LINEAR_CLASSES = 2000  # With more, fitting a head or the n-grams would take gigabytes.


class Examples(NamedTuple):
    """The facts about the labelled data.

    Attributes:
        size: How many examples there are.
        text_bytes: The size of all their texts.
        long_bytes: The size that one example in a hundred exceeds.
        labels: The labels' names, or `None` for scores.
        multi_label: Whether an example has any number of them.
        pairs: Whether an example has two texts.
        holds_out: Whether the validation examples come from the training data.
        growth: How many times as many examples a pass has, with the unlabelled texts.
    """

    size: int
    text_bytes: float
    long_bytes: float
    labels: list[str] | None
    multi_label: bool
    pairs: bool
    holds_out: bool
    growth: float = 1.0

    @property
    def metric(self) -> str:
        """The score that suits the labels."""
        return "micro_f1" if self.multi_label else "accuracy" if self.labels else "pearson"


class Origin(NamedTuple):
    """The facts about the pretrained encoder, or the trained classifier, that a run starts from.

    Attributes:
        name: What messages call it.
        fixed: The settings that come with it, such as its width.
        own_dropouts: The rates that its encoder was pretrained with, or `None` if it was not.
        usual: A classifier's settings that fine-tuning keeps, unless the user names others.
        labels: The labels that a classifier's head can go on with.
        multi_label: Whether it gives any number of them.
    """

    name: str
    fixed: Mapping[str, Any]
    own_dropouts: Mapping[str, float] | None
    usual: Mapping[str, Any] = {}
    labels: frozenset[str] = frozenset()
    multi_label: bool = False


def classifier_optimizer(hidden_dim: int, layers: int, fine_tunes: bool) -> dict[str, Any]:
    """Returns the settings of Adam. Larger encoders need smaller steps."""
    if fine_tunes:  # 3e-5 for BERT-base.
        rate = min(3e-4, 3e-5 * (768 / hidden_dim) ** 1.5 * 12 / layers)
    else:  # 2e-3 for `mini`.
        rate = 2e-3 * min(1.0, (128 * 2 / (hidden_dim * layers)) ** 0.75)
    return {
        "peak_rate": float(f"{rate:.2g}"),
        "warmup_steps": 50 if fine_tunes else 150 * layers,
        "schedule": "linear",
        "weight_decay": 0.01 if fine_tunes else 0.1,
        "clip_norm": 1.0,
    }


def classifier_smoothing(fine_tunes: bool) -> float:
    """Returns the label smoothing, for examples that have one class each."""
    return 0.0 if fine_tunes else 0.1


def first_head_examples(examples: Examples) -> int:
    """Returns on how many examples at most the head is fitted before training.

    It is only a start. On Banking77, 40 a class end as accurate as all, and with a lower loss.
    """
    if examples.metric != "accuracy":
        return 10_000
    return min(max(3000, 40 * len(examples.labels or ())), 10_000)


def usual_max_length(window: int | None) -> int:
    """Returns how many subwords of a text are read, where nothing is known of the texts."""
    return min(_WINDOWS * window, _LONGEST_DEFAULT) if window else _MAX_LENGTH


def classifier_recipe(
    request: Request, examples: Examples, speed: float, origin: Origin | None = None
) -> Recipe:
    """Fills in all that the user left open. `speed` is the machine's `typical_speed`."""
    draft = Draft(request)
    _choose_model(draft, examples, origin)
    _choose_loss(draft, examples, origin)
    _choose_head(draft, examples, origin)
    _choose_ngrams(draft, examples, origin)

    size = draft["model.hidden_dim"], draft["model.num_encoder_layers"]
    optimizer = classifier_optimizer(*size, fine_tunes=origin is not None)
    has_end = SCHEDULES[draft.choose("training.schedule", optimizer["schedule"])].ends_with_training
    epochs = _FINE_TUNING_EPOCHS if origin else _EPOCHS if has_end else _EPOCHS_WITHOUT_AN_END
    trained_on = examples.growth * examples.size * (0.9 if examples.holds_out else 1)
    batches = math.ceil(trained_on / draft["training.batch_size"])
    tokens = examples.growth * budget.count_tokens(examples.size, examples.text_bytes)
    length = budget.expected_length(draft.so_far(), batches, tokens, speed, epochs)
    optimizer["warmup_steps"] = length.warmup(optimizer["warmup_steps"])
    draft.choose_optimizer(optimizer, fine_tunes=origin is not None)

    own = origin.own_dropouts if origin else None
    if request.unidrop == "auto":
        rates, reason = choose_for_classifier(examples.size, length.passes, own)
    elif request.unidrop == "on":
        rates, reason = UniDropConfig(residual=own["residual"] if own else None), ""
    else:
        rates, reason = UniDropConfig.off().replace(**own or {}), ""
    draft.choose_rates(get_preset(draft["preset"]).classifier_rates(rates), inherited=own or ())
    return draft.finish(reason, epochs)


def _choose_model(draft: Draft, examples: Examples, origin: Origin | None) -> None:
    usual = origin.usual if origin else {}
    preset = get_preset(draft.choose("preset", usual.get("preset", draft["preset"])))
    if origin:
        draft.inherit(origin.name, origin.fixed)
    else:
        draft.choose_all("model", preset.classifier_architecture())
        draft.choose("data.vocabulary_size", preset.vocabulary_size)
    if usual and origin and origin.multi_label == examples.multi_label:
        draft.choose("model.pooling", usual["model.pooling"])
    else:
        draft.choose(
            "model.pooling", "smooth_max" if examples.multi_label and not origin else "mean"
        )

    window = draft.choose("model.window", usual.get("model.window"))
    positions = draft["model.max_positions"]
    length = usual_max_length(window) if window else _suitable_length(draft, examples)
    if usual and window == usual["model.window"]:
        length = usual["data.max_length"] if window else max(length, usual["data.max_length"])
    length = draft.choose("data.max_length", length if window else min(length, positions))
    name, encoded = ("window", window) if window else ("max_length", length)
    if encoded > positions:
        raise InputError(
            f"{name} is {encoded}, but the model has only {positions} positions. "
            f"To read longer texts, pass --window {positions}."
        )
    needs_rows = bool(window or draft["training.adversarial"])
    if draft.choose("data.pack", not needs_rows) and needs_rows:
        raise InputError("--window and --adversarial need a row for each text. Pass --no-pack.")
    if window and examples.pairs:
        raise InputError("--window is for single texts: it would part the two of a pair.")


def _suitable_length(draft: Draft, examples: Examples) -> int:
    """Doubles the usual length while that cuts many texts, and the memory allows."""
    length, needed = _MAX_LENGTH, budget.count_tokens(1, examples.long_bytes)
    maps = (
        draft["training.batch_size"] * draft["model.num_encoder_layers"] * draft["model.num_heads"]
    )
    while length < needed and maps * (2 * length) ** 2 <= _MOST_ATTENTION_WEIGHTS:
        length *= 2
    return length


def _choose_loss(draft: Draft, examples: Examples, origin: Origin | None) -> None:
    own = f"val_{examples.metric}" if examples.labels else "val_loss"
    if (monitor := draft.choose("training.monitor", own)) not in (own, "val_loss"):
        raise InputError(f"These labels have no {monitor} to monitor. Use {own}.")
    has_classes = examples.metric == "accuracy"
    usual = classifier_smoothing(fine_tunes=origin is not None) if has_classes else 0.0
    if draft.choose("training.label_smoothing", usual) and not has_classes:
        raise InputError("Neither scores nor several labels take label_smoothing.")


def _choose_head(draft: Draft, examples: Examples, origin: Origin | None) -> None:
    """Decides whether the head is fitted as a linear model before training, and after it."""
    labels, has_classes = set(examples.labels or ()), examples.metric == "accuracy"
    is_mean = draft["model.pooling"] == "mean"
    before = after = False
    if origin and is_mean and len(labels) <= _MOST_LINEAR_CLASSES:
        is_known = labels and labels <= origin.labels and examples.multi_label == origin.multi_label
        # A fitted head ties a pretrained encoder to what its frozen features happen to separate.
        has_few_classes = has_classes and len(labels) < _MANY_CLASSES
        random_is_better = draft["pretrained"] and (examples.pairs or has_few_classes)
        before = not (is_known or random_is_better)
        is_small = examples.size <= MOST_REFIT_EXAMPLES
        after = bool(origin.own_dropouts and has_classes and is_small and not is_known)
    for name, usual in (("fit_head", before), ("refit_head", after)):
        if draft.choose(f"training.{name}", usual) and not is_mean:
            raise InputError(f"--{name.replace('_', '-')} needs --pooling mean.")


def _choose_ngrams(draft: Draft, examples: Examples, origin: Origin | None) -> None:
    can_blend = examples.labels is not None and not (origin and origin.own_dropouts)
    usual = can_blend and len(examples.labels or ()) <= _MOST_LINEAR_CLASSES
    if draft.choose("training.ngrams", usual) and not can_blend:
        raise InputError("--ngrams is for classes, and for a model that is not pretrained.")
    # With several labels, the held-out examples still have to choose the thresholds.
    can_refit = draft["training.ngrams"] and examples.holds_out and not examples.multi_label
    if draft.choose("training.refit_ngrams", can_refit) and not can_refit:
        raise InputError("--refit-ngrams needs --ngrams, one label a text, and no --valid.")
