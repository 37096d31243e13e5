"""The settings of a run that starts from a trained model."""

import hashlib
from typing import Any

from keras_unidrop.inference.translator import Translator
from keras_unidrop.recipe.presets import get_preset
from keras_unidrop.settings.resolve import Settings, SettingsSource, check_inherited, resolve

# A trained model needs smaller steps, and a fresh Adam only a short warm-up.
_RATE_SHARE = 0.2
_WARMUP_STEPS = 100


def resolve_over(base: Translator, sources: tuple[SettingsSource, ...]) -> Settings:
    """Resolves `sources` with the base model's size and vocabulary, which they may not change."""
    config = base.model.get_config()
    inherited = {
        "preset": config["preset"],
        "model": {name: config[name] for name in resolve()["model"]},
        "data": {"vocabulary_size": base.tokenizer.vocabulary_size},
    }
    rate = round(get_preset(config["preset"]).peak_rate * _RATE_SHARE, 10)
    gentle = {"training": {"peak_rate": rate, "warmup_steps": _WARMUP_STEPS}}
    settings = resolve(inherited, gentle, *sources)
    # The setting is an upper bound, so the base run's own config may name a larger one.
    if settings["data"]["vocabulary_size"] > base.tokenizer.vocabulary_size:
        settings["data"]["vocabulary_size"] = base.tokenizer.vocabulary_size
    # Whether the model copies was decided with its tokenizer, which stays.
    inherited["data"]["copy"] = base.tokenizer.has_placeholders
    if settings["data"]["copy"] is None:
        settings["data"]["copy"] = base.tokenizer.has_placeholders
    check_inherited(settings, inherited, settings["start_from"])
    return settings


def weights_digest(base: Any) -> str:
    """Returns a hash of the translator or classifier that a run starts from."""
    state = hashlib.sha256(base.tokenizer.proto)
    for weight in base.model.get_weights():
        state.update(weight.tobytes())
    return state.hexdigest()
