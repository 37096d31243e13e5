"""Which dropout settings each study of an ablation compares."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from keras_unidrop.analysis.studies import VARIANTS, check_seeds, check_studies, listed, named_rates
from keras_unidrop.dropout.rates import FIELDS, GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.runs.training_run import with_defaults
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.utils import checks
from keras_unidrop.utils.setting import OFF_AND_ON, Setting

# What was asked for: by study, its "seeds" and its "values". A sweep is named "sweep <rate>".
Requests = dict[str, dict[str, list]]

TITLES = {
    "compare": "Plain against UniDrop",
    "tuned": "UniDrop against a plain model with tuned residual dropout",
    "add": "Each dropout alone",
    "remove": "UniDrop less each dropout",
    "features": "UniDrop less each feature dropout, and with one-stage data dropout",
    "structure": "LayerDrop against DropHead and HeadMask",
    "consistency": "UniDrop with R-Drop",
    "noise": "No dropout at all, ordinary dropout, and UniDrop",
}
_RESIDUALS = (0.1, 0.2, 0.3, 0.4)
_SWEEP = "sweep "


class Arm(NamedTuple):
    """One variant of the run. Arms with equal settings share their `name`, and their runs.

    Attributes:
        options: The names and values of the `training` settings that a sweep can vary.
    """

    label: str
    name: str
    rates: UniDropConfig
    options: tuple[tuple[str, float], ...]

    def settings(self) -> dict[str, Any]:
        """Returns the rates and the options, as results store them."""
        return {"unidrop": self.rates.get_config(), **dict(self.options)}


class Study(NamedTuple):
    """Arms to set side by side. The others are tested against `reference`.

    Attributes:
        values: In a sweep, each arm's value.
        candidates: Arms that run with the first seed only, unless they validate best of these.
    """

    name: str
    title: str
    arms: list[Arm]
    reference: Arm
    seeds: list[int]
    values: Sequence[float] = ()
    candidates: Sequence[Arm] = ()


def request(
    studies: Iterable[str],
    sweeps: Mapping[str, Iterable[float] | None],
    residuals: Iterable[float] | None,
    seeds: Iterable[int],
) -> Requests:
    """Checks `ablate`'s arguments, and fills in their default values."""
    seeds = check_seeds(seeds)
    values: dict[str, list] = {name: [] for name in check_studies(studies, TITLES)}
    if "tuned" in values:
        tried = listed("residuals", _RESIDUALS if residuals is None else residuals)
        values["tuned"] = [checks.check_rate("residuals", rate) for rate in tried]
    elif residuals is not None:
        raise InputError("`residuals` is for the study `tuned`, which was not asked for.")
    for rate, given in sweeps.items():
        checks.check_choice("sweeps", rate, _sweepable())
        tried = listed(rate, _sweepable()[rate].sweep if given is None else given)
        values[_SWEEP + rate] = [_check_swept(rate, value) for value in tried]
    return {name: {"seeds": seeds, "values": sorted(own)} for name, own in values.items()}


def _sweepable() -> dict[str, Setting]:
    """Returns what a sweep can vary, by name: the groups, and settings that declare values."""
    declared = (item for keys in KEYS.values() for item in keys.items())
    return {
        **{group: FIELDS[fields[0]] for group, fields in GROUPS.items()},
        **{key.rpartition(".")[2]: setting for key, setting in declared if setting.sweep},
    }


def _check_swept(name: str, value: Any) -> float:
    if _sweepable()[name].sweep is OFF_AND_ON:
        if value not in OFF_AND_ON:
            raise InputError(f"`{name}` is off (0) or on (1). Received: {name}={value!r}")
        return bool(value)
    return checks.check_number(name, _sweepable()[name].type.check(name, value), allow_zero=True)


def merged(earlier: Requests, later: Requests) -> Requests:
    """Returns what both ask for. The later candidates of `tuned` replace the earlier ones."""
    both = dict(earlier)
    for name, asked in later.items():
        before = earlier.get(name, asked)
        values = asked["values"] + ([] if name == "tuned" else before["values"])
        both[name] = {
            "seeds": [*dict.fromkeys(before["seeds"] + asked["seeds"])],
            "values": sorted(set(values)),
        }
    return both


class Catalogue:
    """Makes the studies around the settings under test, given by keys such as `unidrop.qkv`."""

    def __init__(
        self, kind: str, settings: Mapping[str, Any], plain_rates: Mapping[str, float] | None = None
    ) -> None:
        settings = with_defaults(kind, dict(settings))
        self._kind = kind
        fields = {k.split(".")[1]: v for k, v in settings.items() if k.startswith("unidrop.")}
        self._rates = rates = UniDropConfig(**fields)
        self._options = {
            name: settings[f"training.{name}"]
            for name in _sweepable()
            if f"training.{name}" in settings
        }
        self._consistency = self._options["consistency"]
        decoders = settings.get("model.num_decoder_layers", 0)
        self._translates = decoders > 0
        attentions = settings["model.num_encoder_layers"] + 2 * decoders
        self._heads = attentions * settings["model.num_heads"]
        own = plain_rates or {}  # A pretrained encoder's dropouts, which are not UniDrop's.
        plain = rates.without(*GROUPS).replace(**own)
        if rates == plain:
            raise InputError("UniDrop is off in these settings, so there is nothing to ablate.")
        self._named = named_rates(rates, plain)

    @classmethod
    def of(cls, header: Mapping[str, Any]) -> "Catalogue":
        """Returns the catalogue that an ablation's header describes."""
        return cls(header["task"], header["settings"], header["plain_rates"])

    def studies(self, requests: Requests) -> list[Study]:
        """Returns the studies that were asked for."""
        return [self._study(name, **asked) for name, asked in requests.items()]

    def _study(self, name: str, seeds: list[int], values: list[float]) -> Study:
        plain, unidrop = self._arm("Plain", "plain"), self._arm("UniDrop", "unidrop")
        if name.startswith(_SWEEP):
            rate = name.removeprefix(_SWEEP)
            arms = [self._swept(rate, value) for value in values]
            return Study(name, f"A sweep of {rate}", arms, arms[0], seeds, values=values)
        if name == "tuned":
            tried = [self._plain_with(residual) for residual in values]
            return Study(name, TITLES[name], [*tried, unidrop], unidrop, seeds, candidates=tried)
        if name == "noise":
            silent = self._arm("No dropout", "silent", self._rates.without(*GROUPS, "residual"))
            return Study(name, TITLES[name], [silent, plain, unidrop], plain, seeds)
        if name in ("compare", "add"):
            alone = self._variants(name) if name == "add" else []
            return Study(name, TITLES[name], [plain, *alone, unidrop], plain, seeds)
        return Study(name, TITLES[name], [unidrop, *self._variants(name)], unidrop, seeds)

    def _variants(self, study: str) -> list[Arm]:
        if study in VARIANTS:
            # A dropout that is off would seem to have been measured, at no effect.
            reference = "plain" if study == "add" else "unidrop"
            arms = (self._arm(label, name) for label, name in VARIANTS[study].items())
            return [arm for arm in arms if arm.name != reference]
        if study == "consistency":  # R-Drop's authors use 5 for translation, and up to 1 for GLUE.
            usual_weight = 5.0 if self._translates else 1.0
            return [self._swept("consistency", 0.0 if self._consistency else usual_weight)]
        bare = self._rates.without("structure")
        rate = max(self._rates.encoder_layer or 0, self._rates.decoder_layer or 0) or 0.1
        masked = max(1, round(rate * self._heads))
        return [
            self._arm("DropHead for LayerDrop", "drophead", bare.replace(head=rate)),
            self._arm("HeadMask for LayerDrop", "headmask", bare.replace(masked_heads=masked)),
            self._arm("UniDrop less SD", "without-structure"),
        ]

    def _plain_with(self, residual: float) -> Arm:
        rates = self._named["plain"].replace(residual=residual)
        return self._arm(f"Plain, residual {residual:g}", f"plain-{residual!r}", rates)

    def _swept(self, rate: str, value: float) -> Arm:
        name = f"{rate}-{value!r}"
        if rate in self._options:
            label = f"UniDrop, {'R-Drop' if rate == 'consistency' else rate} {value:g}"
            name = "unidrop" if value == self._options[rate] else name
            return Arm(label, name, self._rates, tuple({**self._options, rate: value}.items()))
        if rate == "decoder_layer" and not self._translates:
            raise InputError("A classifier has no decoder_layer to sweep: sweep `structure`.")
        if rate not in FIELDS and rate not in GROUPS:
            raise InputError(f"A {self._kind} has no {rate} to sweep.")
        fields: Sequence[str] = GROUPS.get(rate, [rate])
        if rate == "data":
            fields = ["token"]  # The paper's data dropout. `subword` has a sweep of its own.
        if rate == "structure":
            usual = "decoder_layer" if self._translates else "encoder_layer"
            fields = [field for field in fields[:3] if getattr(self._rates, field)] or [usual]
        rates = self._rates.replace(**dict.fromkeys(fields, value))
        name = f"{fields[0]}-{value!r}" if len(fields) == 1 else name
        return self._arm(f"UniDrop, {rate} {value:g}", name, rates)

    def _arm(self, label: str, name: str, rates: UniDropConfig | None = None) -> Arm:
        rates = rates or self._named[name]
        name = next((known for known, same in self._named.items() if same == rates), name)
        suffix = f", R-Drop {self._consistency:g}" if self._consistency else ""
        return Arm(label + suffix, name, rates, tuple(self._options.items()))
