"""A run's settings as values: what the user asked for, and the recipe that was made of it."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from keras_unidrop.dropout.rates import DROPOUTS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe.schedules import SCHEDULES

BUDGETS = ("steps", "epochs", "minutes")
FEWEST_DEFAULT_STEPS = 300  # A few epochs of a small file would teach too little.

_DEFAULT_PATIENCE = 10
_HIGHEST_LORA_RATE = 2e-3
_SELF_TRAINING_RATE_SHARE = {"classifier": 0.6, "translator": 0.4}
_FEWEST_STEPS_BETWEEN_VALIDATIONS, _MOST_STEPS_BETWEEN_VALIDATIONS = 100, 1000
_OPTIMIZER = ("peak_rate", "warmup_steps", "schedule", "weight_decay", "clip_norm")
_FOLLOW_THE_BUDGET = ("unidrop.", "training.schedule", "training.warmup_steps")


@dataclasses.dataclass(frozen=True)
class Settings:
    """A value for each of a task's settings, under keys such as `training.steps`.

    Attributes:
        kind: The kind of model that the task trains, "translator" or "classifier".
    """

    kind: str
    values: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def section(self, name: str) -> dict[str, Any]:
        """Returns the settings of "data", "model", "unidrop" or "training", by their own names."""
        inside = {key: value for key, value in self.values.items() if key.startswith(f"{name}.")}
        return {key.removeprefix(f"{name}."): value for key, value in inside.items()}

    def nested(self) -> dict[str, Any]:
        """Returns the settings as a YAML file has them."""
        names = dict.fromkeys(key.partition(".")[0] for key in self.values)
        return {name: self[name] if name in self.values else self.section(name) for name in names}

    @property
    def budget(self) -> dict[str, Any]:
        """The steps, epochs and minutes, of which any may be `None`."""
        return {name: self[f"training.{name}"] for name in BUDGETS}

    def with_budget(self, budget: Mapping[str, Any]) -> Self:
        """Returns a copy with these steps, epochs and minutes, and no others."""
        own = {f"training.{name}": budget.get(name) for name in BUDGETS}
        return dataclasses.replace(self, values={**self.values, **own})


@dataclasses.dataclass(frozen=True)
class Request(Settings):
    """What the user asked for. A setting that is left to the recipe is `None`.

    Attributes:
        named: The keys that the user gave a value.
        unidrop: What the rates are that they did not name: "auto", the paper's ("on"), or "off".
        least_rates: What "auto" chooses at least, where the run learns labels that a model gave.
    """

    named: frozenset[str]
    unidrop: str
    least_rates: UniDropConfig | None = None

    def changed(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy that names these settings. One that is `None` is left to the recipe."""
        left_open = {key for key, value in values.items() if value is None}
        named = (self.named | values.keys()) - left_open
        return dataclasses.replace(self, values={**self.values, **values}, named=frozenset(named))


class Earlier(NamedTuple):
    """What a stored run, or ablation, has settled already.

    Attributes:
        chosen: The settings that its user left to the recipe.
        budget: The budget that they were chosen for, or `None` if that is not known.
        held_out_by: The rule by which it held out its validation data, if that is not today's.
    """

    chosen: Mapping[str, Any] = {}
    budget: Mapping[str, Any] | None = None
    held_out_by: str | None = None


@dataclasses.dataclass(frozen=True)
class Recipe(Settings):
    """Every setting of a run, with nothing left open.

    Attributes:
        automatic: The keys whose values the user did not choose.
        reason: A sentence on why the dropout rates are these, or an empty string.
        default_epochs: How long the run is if it has no budget.
        stage_budget: In a run of several stages, what is left of the budget for the last.
    """

    automatic: frozenset[str]
    reason: str
    default_epochs: int
    stage_budget: Mapping[str, Any] | None = None

    @property
    def fit_budget(self) -> Mapping[str, Any]:
        """The steps, epochs and minutes of the run's own call of `fit`."""
        return self.stage_budget or self.budget

    @property
    def rates(self) -> UniDropConfig:
        """The dropout rates."""
        return UniDropConfig(**self.section("unidrop"))

    @property
    def optimizer(self) -> dict[str, Any]:
        """The arguments of `ud.training.adam`."""
        found = {name: self[f"training.{name}"] for name in _OPTIMIZER}
        self_trains = self.kind == "classifier" or self["data.monolingual_source"] is not None
        if self.stage_budget and self_trains:  # It goes on from its first stage.
            share = _SELF_TRAINING_RATE_SHARE[self.kind]
            found["peak_rate"] = float(f"{found['peak_rate'] * share:.2g}")
        return found

    @property
    def ends_at_zero(self) -> bool:
        """Whether the learning rate reaches zero when the budget ends."""
        return SCHEDULES[self["training.schedule"]].ends_with_training

    @property
    def patience(self) -> int | None:
        """After how many validations without a gain to stop. A run with no end in sight does."""
        has_end = self.ends_at_zero or any(self.budget.values())
        return self["training.patience"] or (None if has_end else _DEFAULT_PATIENCE)

    def last_step(self, steps_per_pass: int) -> int | None:
        """Returns the update at which the run ends, or `None` if only the minutes end it."""
        steps, epochs, minutes = self.fit_budget.values()
        if not (steps or epochs or minutes):
            epochs = max(self.default_epochs, -(-FEWEST_DEFAULT_STEPS // steps_per_pass))
        return min((n for n in (steps, epochs and epochs * steps_per_pass) if n), default=None)

    def validation_interval(self, steps_per_pass: int) -> int:
        """Returns the updates between two validations: whole passes, unless a pass is long."""
        passes = -(-_FEWEST_STEPS_BETWEEN_VALIDATIONS // steps_per_pass)
        usual = min(passes * steps_per_pass, _MOST_STEPS_BETWEEN_VALIDATIONS)
        return self["training.validate_every"] or usual

    def continuing(self, earlier: Earlier) -> Self:
        """Returns the recipe for going on with a run, which keeps what was chosen at its start.

        Only a new budget brings new dropout rates, a new schedule and a new warm-up.
        """
        chosen = earlier.chosen
        if earlier.budget not in (None, self.budget):
            chosen = {k: v for k, v in chosen.items() if not k.startswith(_FOLLOW_THE_BUDGET)}
        taken = {key: value for key, value in chosen.items() if key in self.automatic}
        changed = dataclasses.replace(self, values={**self.values, **taken})
        return changed if changed.rates == self.rates else dataclasses.replace(changed, reason="")


class Draft:
    """A recipe that is being filled in. Nothing that the user named is ever replaced."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._values = dict(request.values)
        self._chosen_by_user = set(request.named)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def so_far(self) -> Settings:
        """Returns the values as they stand."""
        return Settings(self.request.kind, self._values)

    def choose(self, key: str, value: Any) -> Any:
        """Sets a value unless the user has chosen it. Returns the one that holds."""
        if key not in self._chosen_by_user:
            self._values[key] = value
        return self._values[key]

    def choose_all(self, section: str, values: Mapping[str, Any]) -> None:
        """Calls `choose` for several settings of one section."""
        for name, value in values.items():
            self.choose(f"{section}.{name}", value)

    def choose_rates(self, rates: UniDropConfig, inherited: Collection[str] = ()) -> None:
        """Sets the rates that were not named.

        Those of "on" and "off" count as the user's choice, unless they come with an encoder.
        """
        if (least := self.request.least_rates) and self.request.unidrop == "auto":
            own, others = rates.get_config(), least.get_config()
            higher = {name: others[name] for name in DROPOUTS if others[name]}
            rates = rates.replace(**{k: max(v, own[k] or 0) for k, v in higher.items()})
            rates = rates.replace(sequence_keep=min(rates.sequence_keep, least.sequence_keep))
        self.choose_all("unidrop", rates.get_config())
        if self.request.unidrop != "auto":
            self._chosen_by_user |= {f"unidrop.{n}" for n in rates.get_config().keys() - inherited}

    def choose_optimizer(self, usual: Mapping[str, Any], fine_tunes: bool) -> None:
        """Sets Adam's settings. LoRA's few weights, which start at zero, need larger steps."""
        if self["training.lora"] and not fine_tunes:
            raise InputError("`lora` changes a trained model. Add --pretrained or --from.")
        rate = float(f"{min(10 * usual['peak_rate'], _HIGHEST_LORA_RATE):.2g}")
        self.choose_all(
            "training", {**usual, "peak_rate": rate} if self["training.lora"] else usual
        )

    def inherit(self, origin: str, values: Mapping[str, Any]) -> None:
        """Takes over what a trained model brings with it, which the user cannot change."""
        for key, value in values.items():
            # The vocabulary's size is an upper bound, so the model's own run may name a larger one.
            if key == "data.vocabulary_size" and (self[key] or 0) > value:
                self._values[key] = value
            if self.choose(key, value) != value:
                raise InputError(
                    f"{origin} has {key}={value}, which fine-tuning cannot change to {self[key]}. "
                    "Leave that setting out."
                )

    def finish(self, reason: str, default_epochs: int) -> Recipe:
        """Returns the recipe, or raises if its rates do not go together."""
        if self.request.least_rates and reason:
            reason = "A model learns from a model's labels only where noise makes that hard."
        automatic = frozenset(self._values.keys() - self._chosen_by_user)
        recipe = Recipe(self.request.kind, dict(self._values), automatic, reason, default_epochs)
        rates, named = recipe.rates, self.request.named
        for name in ("sequence_keep", "data_mode", "data_side", "whole_words"):
            if f"unidrop.{name}" in named and "unidrop.token" not in named and not rates.token:
                raise InputError(
                    f"`unidrop.{name}` shapes word dropout, of which this run has none. Add "
                    "--unidrop-token 0.2, or --unidrop on."
                )
        return recipe
