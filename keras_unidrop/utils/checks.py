"""Argument checks whose errors name the argument and quote the value received."""

import numbers
import re
from collections.abc import Collection, Mapping
from typing import Any

from keras_unidrop.errors import InputError


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def check_rate(name: str, value: Any) -> float:
    """Returns a drop rate, which lies in [0, 1)."""
    if not (_is_number(value) and 0 <= value < 1):
        raise InputError(f"`{name}` must be a number in [0, 1). Received: {name}={value!r}")
    return float(value)


def check_probability(name: str, value: Any) -> float:
    """Returns a probability, which lies in [0, 1]."""
    if not (_is_number(value) and 0 <= value <= 1):
        raise InputError(f"`{name}` must be a number in [0, 1]. Received: {name}={value!r}")
    return float(value)


def check_number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """Returns a finite number above zero, or from zero up."""
    if not (_is_number(value) and 0 <= value < float("inf") and (allow_zero or value > 0)):
        bound = "of at least 0" if allow_zero else "above 0"
        raise InputError(f"`{name}` must be a finite number {bound}. Received: {name}={value!r}")
    return float(value)


def check_integer(name: str, value: Any, minimum: int = 1, maximum: int = 2**63 - 1) -> int:
    """Returns an integer from `minimum` to `maximum`."""
    is_integer = isinstance(value, numbers.Integral) and _is_number(value)
    if not is_integer or not minimum <= value <= maximum:
        bound = f"most {maximum}" if is_integer and value > maximum else f"least {minimum}"
        raise InputError(f"`{name}` must be an integer of at {bound}. Received: {name}={value!r}")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """Returns a boolean."""
    if not isinstance(value, bool):
        raise InputError(f"`{name}` must be true or false. Received: {name}={value!r}")
    return value


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Returns one of `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"`{name}` must be one of {list(choices)}. Received: {name}={value!r}")
    return value


def check_schedule(name: str, value: Any) -> tuple[int, int] | None:
    """Returns `(warmup_steps, total_steps)`, or `None` for no schedule."""
    if value is None:
        return None
    if not (
        isinstance(value, list | tuple)
        and len(value) == 2
        and all(isinstance(steps, numbers.Integral) for steps in value)
        and 0 < value[0] < value[1]
    ):
        raise InputError(
            f"`{name}` must be (warmup_steps, total_steps) with 0 < warmup_steps < total_steps. "
            f"Received: {name}={value!r}"
        )
    return int(value[0]), int(value[1])


def check_class_weight(name: str, value: Any) -> str | dict[str, float]:
    """Returns "balanced", or weights by name. The command line gives a list of "name=weight"."""
    words = [value] if isinstance(value, str) else value
    if isinstance(words, list) and words == ["balanced"]:
        return "balanced"
    try:
        if isinstance(value, Mapping):
            items = list(value.items())
        else:
            items = [(key, float(weight)) for key, weight in (w.rsplit("=", 1) for w in words)]
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f'`{name}` must be "balanced", or weights by class as in rare=5. '
            f"Received: {name}={value!r}"
        ) from None
    weights = {str(key): check_number(name, weight, allow_zero=True) for key, weight in items}
    if len(weights) < len(items):
        raise InputError(f"`{name}` names a class twice. Received: {name}={value!r}")
    return weights


def check_number_format(name: str, value: Any) -> str:
    """Checks for "keep", or a thousand and a half as some language writes it."""
    example = re.sub(r"\s", " ", str(value)).replace("’", "'")
    if not re.fullmatch(r"keep|1[ '.]?000,5|1[ ',]?000\.5", example):
        raise InputError(
            f"`{name}` must be keep, or a thousand and a half as the language writes it, such as "
            f"1,000.5 or 1.000,5 or '1 000,5'. Received: {name}={value!r}"
        )
    return example


def check_text(name: str, value: Any) -> str:
    """Returns a string, which may be empty."""
    if not isinstance(value, str):
        raise InputError(f"`{name}` must be text. Received: {name}={value!r}")
    return value
