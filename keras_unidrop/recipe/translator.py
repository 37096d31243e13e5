"""A translator's recipe. docs/recipe.md gives the reasons."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe import budget
from keras_unidrop.recipe.presets import count_weights, get_preset
from keras_unidrop.recipe.rates import choose_for_translator
from keras_unidrop.recipe.values import Draft, Recipe, Request

_DEFAULT_EPOCHS = 100
# A trained model needs smaller steps, and a fresh Adam only a short warm-up.
_FINE_TUNING_RATE_SHARE, _FINE_TUNING_WARMUP = 0.2, 100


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


def translator_recipe(
    request: Request, corpus: Corpus, speed: float, inherited: Mapping[str, Any] | None = None
) -> Recipe:
    """Fills in all that the user left open.

    Args:
        request: What the user asked for.
        corpus: The facts about the data.
        speed: The machine's `typical_speed`.
        inherited: The settings of the trained model that the run starts from, if any.
    """
    draft = Draft(request)
    draft.inherit(request["start_from"], inherited or {})
    preset = get_preset(draft["preset"])
    optimizer = preset.translator_optimizer()
    # The risk of overfitting goes by the largest vocabulary that the run may get, not by the one
    # that suits the text. So `auto_rates`, which sees no text, chooses the same.
    most_subwords = draft["data.vocabulary_size"] or preset.vocabulary_size
    names_numbers = bool(draft["data.source_numbers"] or draft["data.target_numbers"])
    if inherited:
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
    batches = tokens / draft.choose("training.batch_tokens", preset.batch_tokens)
    length = budget.expected_length(draft.so_far(), batches, tokens, speed, _DEFAULT_EPOCHS)
    optimizer["warmup_steps"] = length.warmup(optimizer["warmup_steps"])
    if not any(request.budget.values()):  # The end of the run is not known.
        optimizer["schedule"] = "inverse_sqrt"
    draft.choose_all("training", optimizer)

    rates, reason = UniDropConfig() if request.unidrop == "on" else UniDropConfig.off(), ""
    if request.unidrop == "auto":
        weights = count_weights(draft.so_far().section("model"), most_subwords)
        rates, reason = choose_for_translator(corpus.pairs, length.passes, weights, draft["preset"])
    draft.choose_rates(preset.translator_rates(rates))
    return draft.finish(reason, _DEFAULT_EPOCHS)
