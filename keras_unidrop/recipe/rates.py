"""`auto`: dropout rates that suit the task, the model, the size of the data and the budget.

Dropout slows learning, and pays only where the model would otherwise learn its training data by
heart. docs/recipe.md gives the rule's reasons, and docs/results.md what it reaches.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from keras_unidrop.dropout.rates import DROPOUTS, GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe.presets import count_weights, get_preset
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)

_FEWEST_EPOCHS = 4  # So few passes overfit no model, however small the data.
_DEEP_STACK = 6  # The depth at which the paper measured LayerDrop and word dropout.
# The risk of overfitting is epochs × √(weights / examples). A translator gets each of these
# dropouts from such a risk on.
_RESIDUAL_FROM, _SUBWORD_FROM, _FEATURE_FROM = 100, 150, 700
# Beside subword dropout, a stack of two layers does better without feature dropout for longer.
_SHALLOW_STACK, _SHALLOW_FEATURE_FROM = 2, 1500
# The paper's rates for a model with no pipeline of ours, which so blanks its words itself.
PAPER_IN_MODEL = UniDropConfig(data_mode="blank")
FEATURES_ONLY = PAPER_IN_MODEL.without("structure", "data")
# For the user's own model: by its kind, the rates from each risk on. A risk is about where those
# rates overtook the model as it is, in the runs of experiments/tutorials.py.
_ANY_MODELS_RATES = {
    # As our own classifier, but it blanks words, as subwords are split only with our tokenizer.
    "text encoder": {40: PAPER_IN_MODEL.without("structure", "feature").replace(residual=0.2)},
    "encoder": {100: FEATURES_ONLY},
    # Its output layer is what overfits, and blanked words only make its task harder.
    "language model": {
        40: FEATURES_ONLY.replace(output=0.3),
        120: FEATURES_ONLY.replace(output=0.5),
    },
    "translator": {180: PAPER_IN_MODEL.without("structure").replace(residual=0.1)},
}
_BERTS_DROPOUTS = {"residual": 0.1, "attention": 0.1}
_PRETRAINED_REASON = "A pretrained model keeps its own dropouts: others disturb what it has learnt."


class Choice(NamedTuple):
    """Rates, and a sentence that says why."""

    rates: UniDropConfig
    reason: str


def auto_rates(
    task: str, *, examples: int, epochs: float, preset: str = "mini", pretrained: bool = False
) -> UniDropConfig:
    """Returns the rates that `--unidrop auto` chooses, and logs them with the reason.

    Args:
        task: `"translation"` or `"classification"`.
        examples: The number of sentence pairs or labelled texts to train on.
        epochs: How many passes over them training will make.
        preset: The translator's size, or the preset nearest to it.
        pretrained: Whether a classifier starts from a pretrained encoder.

    Example:

    ```python
    rates = ud.auto_rates("translation", examples=10_000, epochs=100)
    ```
    """
    checks.check_choice("task", task, ("translation", "classification"))
    examples = checks.check_integer("examples", examples)
    epochs = checks.check_number("epochs", epochs)
    size = get_preset(preset)
    if task == "classification":
        own = _BERTS_DROPOUTS if checks.check_flag("pretrained", pretrained) else None
        choice = choose_for_classifier(examples, epochs, own)
    elif pretrained:
        raise InputError("`pretrained` is for classification.")
    else:
        weights = count_weights(size.architecture(), size.vocabulary_size)
        choice = choose_for_translator(examples, epochs, weights, preset)
    logger.info("Dropout: %s. %s", describe_rates(choice.rates), choice.reason)
    return choice.rates


def choose_for_translator(examples: int, epochs: float, weights: int, preset: str) -> Choice:
    """Adds dropouts in the order of what they gain for the learning speed that they cost."""
    size = get_preset(preset)
    feature_from = _SHALLOW_FEATURE_FROM if size.layers <= _SHALLOW_STACK else _FEATURE_FROM
    risk = _risk(examples, epochs, weights)
    rates, outlook = UniDropConfig.off().replace(residual=0.0), "will not overfit"
    if risk >= _RESIDUAL_FROM:
        residual = size.auto_residual or size.residual
        rates, outlook = rates.replace(residual=residual), "may overfit a little"
    if risk >= _SUBWORD_FROM:
        rates, outlook = rates.replace(subword=0.1), "would overfit"
    if risk >= feature_from:
        paper = size.translator_rates(UniDropConfig(residual=rates.residual, subword=rates.subword))
        rates = paper if size.layers >= _DEEP_STACK else paper.without("structure", "token")
        outlook = "would overfit badly"
    facts = f"In {_passes(epochs)} over {examples:,} pairs, a model of {weights / 1e6:.2g}M weights"
    return Choice(rates, f"{facts} {outlook}.")


def choose_for_classifier(
    examples: int, epochs: float, own_dropouts: Mapping[str, float] | None
) -> Choice:
    """`own_dropouts` are a pretrained encoder's, or `None` for a model from scratch."""
    plain = UniDropConfig.off()
    if own_dropouts is not None:
        return choose_for_pretrained(own_dropouts)
    facts = f"In {_passes(epochs)} over {examples:,} examples, a new model"
    if epochs < _FEWEST_EPOCHS:
        return Choice(plain.replace(residual=0.0), f"{facts} will not overfit.")
    return Choice(plain.replace(residual=0.2, subword=0.1), f"{facts} would overfit.")


def choose_for_pretrained(own_dropouts: Mapping[str, float]) -> Choice:
    """Keeps the dropouts that the model was pretrained with."""
    return Choice(UniDropConfig.off().replace(**own_dropouts), _PRETRAINED_REASON)


def choose_for_any_model(
    kind: str, examples: int, epochs: float, weights: int, decoder_layers: int, pretrained: bool
) -> Choice:
    """Chooses for the user's own model, which keeps its own dropouts and its own tokenizer.

    `kind` is a key of `_ANY_MODELS_RATES`.
    """
    if pretrained:
        return Choice(UniDropConfig.off(), f"Nothing is added. {_PRETRAINED_REASON}")
    risk = _risk(examples, epochs, weights)
    rates, outlook = PAPER_IN_MODEL.without(*GROUPS), "will not overfit"
    for lowest_risk, stronger in _ANY_MODELS_RATES[kind].items():
        if risk >= lowest_risk:
            rates, outlook = stronger, "would overfit"
    if kind == "translator" and decoder_layers >= _DEEP_STACK and risk >= _FEATURE_FROM:
        rates = rates.replace(decoder_layer=0.1)
    facts = f"In {_passes(epochs)} over {examples:,} examples, this {kind}"
    return Choice(rates, f"{facts} of {weights / 1e6:.2g}M weights {outlook}.")


def _risk(examples: int, epochs: float, weights: int) -> float:
    return epochs * (weights / examples) ** 0.5 if epochs >= _FEWEST_EPOCHS else 0


def describe_rates(rates: UniDropConfig) -> str:
    """Lists the dropouts that are on, as in "residual 0.1, qkv 0.1"."""
    values = {name: getattr(rates, name) for name in DROPOUTS}
    return ", ".join(f"{name} {value:g}" for name, value in values.items() if value) or "none"


def _passes(epochs: float) -> str:
    return "about one pass" if epochs < 1.5 else f"about {epochs:,.0f} passes"
