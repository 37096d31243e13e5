"""BLEU and chrF, as sacreBLEU computes them."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

# Those of sacreBLEU's tokenizers that need no further package and no download.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none")


def check_aligned(first: Sequence, second: Sequence, names: tuple[str, str]) -> None:
    """Raises unless the two hold equally many lines."""
    if len(first) != len(second):
        raise InputError(
            f"There are {len(first)} lines of {names[0]} but {len(second)} of {names[1]}."
        )


def corpus_scores(
    translations: Sequence[str], references: Sequence[str], tokenize: str = "13a"
) -> dict[str, Any]:
    """Returns `bleu`, `chrf`, BLEU's `signature` and the `chrf_signature`."""
    check_aligned(translations, references, ("translations", "references"))
    if not references:
        raise InputError("There are no lines to score.")
    bleu = BLEU(tokenize=checks.check_choice("tokenize", tokenize, BLEU_TOKENIZERS), force=True)
    chrf = CHRF()
    return {
        "bleu": bleu.corpus_score(translations, [references]).score,
        "chrf": chrf.corpus_score(translations, [references]).score,
        "signature": str(bleu.get_signature()),
        "chrf_signature": str(chrf.get_signature()),
    }
