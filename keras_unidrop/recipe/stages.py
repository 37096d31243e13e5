"""The recipe of a run that also learns from unlabelled or monolingual text, here called the pool.

Such a run first trains a model on the labelled data. That model labels the pool, and the last stage
learns from both. docs/unlabelled.md gives the reasons.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe import budget
from keras_unidrop.recipe.classifier import Examples, Origin
from keras_unidrop.recipe.values import FEWEST_DEFAULT_STEPS, Recipe, Request

POOLS = ("data.unlabelled", "data.monolingual_source", "data.monolingual_target")
LARGEST_POOL = 1_000_000  # Texts. They are held in memory.

_FOR_A_POOL = ("data.pool_size", "training.labelled_share")
_FOR_THE_LAST_STAGE = (
    "unidrop.",
    *(f"training.{name}" for name in ("warmup_steps", "schedule", "validate_every", "patience")),
    *POOLS,
    *_FOR_A_POOL,
)
_ONLY_AT_THE_END = tuple(
    f"training.{name}" for name in ("refit_head", "ngrams", "refit_ngrams", "tensorboard")
)

_LABELLED_SHARE = {"classifier": 0.15, "translator": 0.3}
_FIRST_STAGE_SHARE = 0.25  # Of the budget.
# By the monolingual side. The last model goes on from the forward one, so none of that is lost.
_TRANSLATOR_SHARES = {"target": _FIRST_STAGE_SHARE, "source": 0.55}
_TRANSLATING_SHARE = 0.1  # The most of the minutes.
_POOL_PASSES, _USUAL_STEPS, _STEPS_BETWEEN_LABELLINGS = 4, 450, 150
_FEWEST_FIRST_STEPS = 150
_MONOLINGUAL_PER_PAIR, _FEWEST_MONOLINGUAL = 10, 100_000


class Mix(NamedTuple):
    """What a pass of the last stage holds: the pool once, and the labelled data `repeats` times."""

    labelled: int
    repeats: int
    pool: int

    @property
    def size(self) -> int:
        """The examples in a pass."""
        return self.labelled * self.repeats + self.pool


def has_pool(request: Request) -> bool:
    """Whether the run has such text. If not, settings that are about it are refused."""
    found = any(request.values.get(key) for key in POOLS)
    for key in request.named.intersection(() if found else _FOR_A_POOL):
        raise InputError(f"`{key.partition('.')[2]}` is for unlabelled or monolingual text.")
    return found


def mix_of(labelled: int, pool: int, labelled_share: float) -> Mix:
    """Repeats the labelled examples until they make up about that share."""
    wanted = pool * labelled_share / (1 - labelled_share)
    return Mix(labelled, max(1, round(wanted / labelled)), pool)


def labelled_share(request: Request) -> float:
    """Returns the share that the user named, or the usual one."""
    named = request["training.labelled_share"]
    return _LABELLED_SHARE[request.kind] if named is None else named


def earlier_request(request: Request, own_budget: Mapping[str, Any] | None = None) -> Request:
    """Returns the request for a stage on the labelled data alone, with `auto`'s dropout."""
    changes: dict[str, Any] = {k: None for k in request.named if k.startswith(_FOR_THE_LAST_STAGE)}
    changes |= {key: False for key in _ONLY_AT_THE_END if key in request.values}
    earlier = dataclasses.replace(request.changed(changes), unidrop="auto")
    return earlier.with_budget(own_budget or {})


def _part(request: Request, share: float) -> dict[str, Any]:
    steps, _, minutes = request.budget.values()
    return {"steps": steps and max(1, int(steps * share)), "minutes": minutes and minutes * share}


def _rest(request: Request, *taken: Mapping[str, Any]) -> dict[str, Any]:
    steps, epochs, minutes = request.budget.values()
    steps_left = steps and steps - sum(each["steps"] for each in taken)
    if steps and steps_left <= 0:
        models = len(taken) + 1
        raise InputError(f"The run trains {models} models, so it needs {models} `steps`.")
    return {
        "steps": steps_left,
        "epochs": epochs,
        "minutes": minutes and minutes - sum(each["minutes"] for each in taken),
    }


def first_stage_steps(first: Recipe, steps_per_pass: int) -> int:
    """Returns the length of a classifier's first stage, if no budget cuts it short."""
    return max(_FEWEST_FIRST_STEPS, first.default_epochs * steps_per_pass)


def classifier_budgets(request: Request, usual_steps: int) -> tuple[dict, dict]:
    """Divides the budget. The first stage takes at most `usual_steps`."""
    first = _part(request, _FIRST_STAGE_SHARE)
    first["steps"] = min(first["steps"] or usual_steps, usual_steps)
    return first, _rest(request, first)


def beside_steps(first: Mapping[str, Any], last_steps: float, usual_steps: int) -> dict[str, Any]:
    """Cuts the first stage's budget to its share, once the last stage's updates are known."""
    share = math.ceil(last_steps * _FIRST_STAGE_SHARE / (1 - _FIRST_STAGE_SHARE))
    return {**first, "steps": min(first["steps"] or usual_steps, share)}


def self_training_steps(labelled: int, pool: int, examples_per_step: int, share: float) -> int:
    """Returns the length of self-training that has no budget."""
    passes = _POOL_PASSES * mix_of(labelled, pool, share).size
    # However large the pool, it stops once the labelled examples have come up twice.
    enough = max(_USUAL_STEPS * examples_per_step, 2 * labelled / max(share, 0.1))
    return max(FEWEST_DEFAULT_STEPS, math.ceil(min(passes, enough) / examples_per_step))


def examples_in_budget(recipe: Recipe, own: Mapping[str, Any], tokens: float, speed: float) -> int:
    """Returns about how many examples of so many `tokens` a budget trains on, up to the limit."""
    if not (own["steps"] or own["minutes"]):
        return LARGEST_POOL
    settings = recipe.with_budget({**own, "epochs": None})
    per_batch = recipe.values.get("training.batch_size") or recipe["training.batch_tokens"] / tokens
    sizes = LARGEST_POOL / per_batch, LARGEST_POOL * tokens
    return math.ceil(
        LARGEST_POOL * min(1, budget.expected_length(settings, *sizes, speed, 1).passes)
    )


def translator_budgets(
    request: Request, sides: Sequence[str], growth: float
) -> tuple[dict[str, dict], float, dict]:
    """Returns each side's model's budget, its minutes for translating, and the last model's budget.

    `sides` are those with monolingual text, and `growth` is how many times as many pairs as the
    real ones the last model trains on.
    """
    shares = {side: _TRANSLATOR_SHARES[side] / math.sqrt(len(sides)) for side in sides}
    earlier = {side: _part(request, share) for side, share in shares.items()}
    _, epochs, minutes = request.budget.values()
    translating = minutes * _TRANSLATING_SHARE / len(sides) if minutes else math.inf
    last = _rest(request, *earlier.values())
    last["minutes"] = minutes and last["minutes"] - len(sides) * translating
    # `epochs` counts the last model's passes, and the others get their share of as much work.
    for side, share in shares.items():
        passes = epochs and epochs * growth * share / (1 - sum(shares.values()))
        earlier[side]["epochs"] = passes and math.ceil(passes)
    return earlier, translating, last


def most_monolingual(pairs: int, examples_in_budget: int) -> int:
    """Returns how many lines to translate: no more than training can read a few times."""
    useful = max(_MONOLINGUAL_PER_PAIR * pairs, _FEWEST_MONOLINGUAL)
    return math.ceil(min(useful, examples_in_budget / _POOL_PASSES))


def last_request(
    request: Request, own_budget: Mapping[str, Any], noise: UniDropConfig | None
) -> Request:
    """Returns the request for the stage that learns from the pool, under at least that noise."""
    return dataclasses.replace(request.with_budget(own_budget), least_rates=noise)


def whole_recipe(last: Recipe, request: Request, pool_size: int) -> Recipe:
    """Returns the run's recipe, given the one that was made for its last stage."""
    chosen: dict[str, Any] = {
        "data.pool_size": pool_size,
        "training.labelled_share": labelled_share(request),
    }
    if request.kind == "classifier":  # The pool is labelled anew after each validation.
        chosen["training.validate_every"] = _STEPS_BETWEEN_LABELLINGS
    values = {key: value for key, value in chosen.items() if key not in request.named}
    whole = dataclasses.replace(last, values={**last.values, **values}, stage_budget=last.budget)
    return whole.with_budget(request.budget)


def classifier_noise(is_pretrained: bool, pairs: bool) -> UniDropConfig:
    """Returns self-training's dropouts. Deleting a word can change a pair's label."""
    residual = None if is_pretrained else 0.2
    noise = UniDropConfig(residual=residual, sequence_keep=0.0, token=0.25).without("structure")
    return noise.without("data") if pairs else noise


def propagates_labels(recipe: Recipe, examples: Examples, origin: Origin | None) -> bool:
    """Whether texts with similar features can be taken to have the same class.

    Two pairs are similar when they share a topic, and an encoder from scratch has learnt nothing
    about similar texts but its few labels.
    """
    has_features = bool(origin and origin.own_dropouts) and recipe["model.pooling"] == "mean"
    return has_features and examples.metric == "accuracy" and not examples.pairs


def translator_noise(is_pretrained: bool) -> UniDropConfig:
    """Returns the least dropouts with monolingual text. Word dropout would cost BLEU."""
    subword = 0.0 if is_pretrained else 0.1  # It has only seen its tokenizer's own subwords.
    return UniDropConfig(residual=0.1, subword=subword).without("structure", "feature", "token")
