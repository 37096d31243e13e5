"""A translator's recipe. docs/recipe.md gives the reasons."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe import budget
from keras_unidrop.recipe.presets import count_weights, get_preset
from keras_unidrop.recipe.rates import choose_for_pretrained, choose_for_translator
from keras_unidrop.recipe.values import Draft, Recipe, Request

_DEFAULT_EPOCHS, _PRETRAINED_EPOCHS = 100, 3
# A trained model needs smaller steps, and a fresh Adam only a short warm-up.
_FINE_TUNING_RATE_SHARE, _FINE_TUNING_WARMUP = 0.2, 100
# A pretrained model's batches grow with the data, so that even a small file gives some updates.
_PRETRAINED_BATCHES, _FEWEST_BATCH_TOKENS, _MOST_BATCH_TOKENS = 250, 512, 4096


class Corpus(NamedTuple):
    """The facts about the training pairs.

    Attributes:
        pairs: How many there are.
        text_bytes: The size of their longer side.
        vocabulary_size: The size that suits the text, or `None` if the run has one already.
        copies: Whether the targets keep the sources' numbers, addresses and capitals.
        single_sentences: Whether nearly all sources are one sentence.
        bleu_tokenize: The tokenizer of BLEU that suits the targets' script.
    """

    pairs: int
    text_bytes: float
    vocabulary_size: int | None
    copies: bool
    single_sentences: bool
    bleu_tokenize: str


class Origin(NamedTuple):
    """The facts about the trained model that a run starts from.

    Attributes:
        name: What messages call it.
        fixed: The settings that come with it, such as its width.
        arguments: Its arguments of `Transformer`.
        own_dropouts: The rates that it was pretrained with, or `None` if it is one of ours.
    """

    name: str
    fixed: Mapping[str, Any]
    arguments: Mapping[str, Any]
    own_dropouts: Mapping[str, float] | None


def translator_optimizer(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings of Adam for a `Transformer` with these arguments."""
    if not arguments["pretrained"]:
        return get_preset(arguments["preset"]).translator_optimizer()
    # Adam's steps have one size whatever the weights', and T5 has far larger ones than others.
    is_t5 = dict(arguments["architecture"] or {}).get("scale_scores") is False
    rate = (5e-4 if is_t5 else 1e-4) * min(1, 512 / arguments["hidden_dim"]) ** 1.5
    usual = {"warmup_steps": 50, "schedule": "linear", "weight_decay": 0.01, "clip_norm": 1.0}
    return {"peak_rate": float(f"{rate:.2g}"), **usual}


def translator_recipe(
    request: Request, corpus: Corpus, speed: float, origin: Origin | None = None
) -> Recipe:
    """Fills in all that the user left open.

    Args:
        request: What the user asked for.
        corpus: The facts about the data.
        speed: The machine's `typical_speed`.
        origin: The trained model that the run starts from, if any.
    """
    draft = Draft(request)
    own = origin.own_dropouts if origin else None
    if origin:
        draft.inherit(origin.name, origin.fixed)
    preset = get_preset(draft["preset"])
    optimizer = preset.translator_optimizer()
    # The risk of overfitting goes by the largest vocabulary that the run may get, not by the one
    # that suits the text. So `auto_rates`, which sees no text, chooses the same.
    most_subwords = draft["data.vocabulary_size"] or preset.vocabulary_size
    names_numbers = bool(draft["data.source_numbers"] or draft["data.target_numbers"])
    if origin and own:
        if names_numbers:
            raise InputError(
                "A pretrained model writes numbers itself, in no format that you name."
            )
        optimizer = translator_optimizer(origin.arguments)
        draft.choose("data.copy", corpus.copies)
    elif origin:
        optimizer["peak_rate"] = round(preset.peak_rate * _FINE_TUNING_RATE_SHARE, 10)
        optimizer["warmup_steps"] = _FINE_TUNING_WARMUP
    else:
        draft.choose_all("model", preset.architecture())
        copies = corpus.copies or names_numbers
        draft.choose_all("data", {"vocabulary_size": corpus.vocabulary_size, "copy": copies})
    if names_numbers and not draft["data.copy"]:
        raise InputError(
            "`source_numbers` and `target_numbers` are for a model that copies. With `copy` off, "
            "the model writes numbers itself."
        )
    draft.choose("data.split_sentences", corpus.single_sentences)
    draft.choose("training.bleu_tokenize", corpus.bleu_tokenize)

    tokens = budget.count_tokens(corpus.pairs, corpus.text_bytes)
    batch_tokens, epochs = preset.batch_tokens, _DEFAULT_EPOCHS
    if own:
        doublings = int(math.log2(max(tokens / _PRETRAINED_BATCHES / _FEWEST_BATCH_TOKENS, 1)))
        batch_tokens = min(_FEWEST_BATCH_TOKENS * 2**doublings, _MOST_BATCH_TOKENS)
        epochs = _PRETRAINED_EPOCHS
    batches = tokens / draft.choose("training.batch_tokens", batch_tokens)
    length = budget.expected_length(draft.so_far(), batches, tokens, speed, epochs)
    optimizer["warmup_steps"] = length.warmup(optimizer["warmup_steps"])
    if not (own or any(request.budget.values())):  # The end of the run is not known.
        optimizer["schedule"] = "inverse_sqrt"
    draft.choose_optimizer(optimizer, fine_tunes=origin is not None)

    rates, reason = UniDropConfig() if request.unidrop == "on" else UniDropConfig.off(), ""
    if own and request.unidrop == "on":
        rates = rates.replace(residual=own["residual"])
    elif own:
        rates, reason = choose_for_pretrained(own)
    elif request.unidrop == "auto":
        weights = count_weights(draft.so_far().section("model"), most_subwords)
        rates, reason = choose_for_translator(corpus.pairs, length.passes, weights, draft["preset"])
    draft.choose_rates(preset.translator_rates(rates), inherited=own or ())
    return draft.finish(reason, epochs)
