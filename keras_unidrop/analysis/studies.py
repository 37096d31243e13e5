"""The paper's studies, which `ablate` and `compare` share: which dropouts each turns on or off."""

from collections.abc import Iterable
from typing import Any

from keras_unidrop.dropout.rates import GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

_SHORT = {"feature": "FD", "structure": "SD", "data": "DD"}

# What each study holds against the plain model or UniDrop: labels, and keys of `named_rates`.
VARIANTS = {
    "add": {f"+{_SHORT[group]}": f"only-{group}" for group in GROUPS},
    "remove": {f"UniDrop less {_SHORT[group]}": f"without-{group}" for group in GROUPS},
    "features": {
        **{
            f"UniDrop less FD-{n}": f"without-{name}" for n, name in enumerate(GROUPS["feature"], 1)
        },
        "UniDrop, one-stage DD": "one-stage",
    },
}


def named_rates(unidrop: UniDropConfig, plain: UniDropConfig) -> dict[str, UniDropConfig]:
    """Returns the rates of all studies, given those with all of UniDrop and with none of it."""

    def with_group(rates: UniDropConfig, group: str, other: UniDropConfig) -> UniDropConfig:
        return rates.replace(**{name: getattr(other, name) for name in GROUPS[group]})

    return {
        "unidrop": unidrop,
        "plain": plain,
        **{f"only-{group}": with_group(plain, group, unidrop) for group in GROUPS},
        **{f"without-{group}": with_group(unidrop, group, plain) for group in GROUPS},
        **{f"without-{name}": unidrop.without(name) for name in GROUPS["feature"]},
        "one-stage": unidrop.replace(sequence_keep=0.0),
    }


def check_studies(studies: str | Iterable[str], known: Iterable[str]) -> list[str]:
    """Returns the names of one study or several."""
    names = [studies] if isinstance(studies, str) else studies
    return [checks.check_choice("studies", name, tuple(known)) for name in names]


def check_seeds(seeds: Any) -> list[int]:
    """Returns the distinct seeds."""
    return [checks.check_integer("seeds", seed, minimum=0) for seed in listed("seeds", seeds)]


def listed(name: str, values: Any) -> list:
    """Returns the distinct values of an argument that must list some numbers."""
    if not isinstance(values, Iterable) or not (found := [*dict.fromkeys(values)]):
        raise InputError(f"`{name}` must list one number or more. Received: {name}={values!r}")
    return found
