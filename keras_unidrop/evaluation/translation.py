"""BLEU and chrF, as sacreBLEU computes them."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from keras_unidrop.dropout.vocabulary import HAN, UNSPACED
from keras_unidrop.errors import InputError
from keras_unidrop.settings.keys import BLEU_TOKENIZERS
from keras_unidrop.utils import checks

_SAMPLE_LINES = 10_000


def check_aligned(first: Sequence, second: Sequence, names: tuple[str, str]) -> None:
    """Raises unless the two hold equally many lines."""
    if len(first) != len(second):
        raise InputError(
            f"There are {len(first)} lines of {names[0]} but {len(second)} of {names[1]}."
        )


def tokenizer_for(references: Iterable[str]) -> str:
    """Returns the BLEU tokenizer that suits the references' script.

    That is "zh" for Chinese, "char" for other scripts without spaces, and "13a" for the rest.
    """
    text = "".join(itertools.islice(references, _SAMPLE_LINES))
    unspaced, han = (len(re.findall(f"[{each}]", text)) for each in (UNSPACED, HAN))
    # A character of those scripts says as much as a few letters do.
    if 3 * unspaced <= sum(map(str.isalpha, text)) - unspaced:
        return "13a"
    return "zh" if han >= 0.9 * unspaced else "char"


def bleu_metric(tokenize: str) -> BLEU:
    """Returns sacreBLEU's BLEU with this tokenizer. Call it early to check the name."""
    checks.check_choice("tokenize", tokenize, BLEU_TOKENIZERS)
    try:
        return BLEU(tokenize=tokenize, force=True)
    except RuntimeError as error:  # MeCab, or its dictionary, is missing.
        raise InputError(
            f"BLEU's tokenizer {tokenize} needs MeCab and a dictionary. "
            f'Run: pip install "sacrebleu[{tokenize.removesuffix("-mecab")}]"'
        ) from error


def bleu_signature(tokenize: str) -> str:
    """Returns the signature of BLEU against one reference."""
    return corpus_scores([""], [[""]], tokenize)["signature"]


def corpus_scores(
    translations: Sequence[str], references: Sequence[Sequence[str]], tokenize: str | None = None
) -> dict[str, Any]:
    """Returns `bleu`, `chrf`, BLEU's `signature` and the `chrf_signature`.

    `references` holds one or more lists, each with a line for each translation.
    """
    for each in references:
        check_aligned(translations, each, ("translations", "references"))
    if not translations:
        raise InputError("There are no lines to score.")
    tokenize = tokenizer_for(itertools.chain(*references)) if tokenize is None else tokenize
    bleu = bleu_metric(tokenize)
    chrf = CHRF()
    # To sacreBLEU a blank line is a reference of no words, which any short translation is closest
    # to. `None` is a missing one. A line needs one reference, so the first stays if all are blank.
    lines = [[x for x in line if x.strip()] or [""] for line in zip(*references, strict=True)]
    given = list(
        zip(*(line + [None] * (len(references) - len(line)) for line in lines), strict=True)
    )
    return {
        "bleu": bleu.corpus_score(translations, given).score,
        "chrf": chrf.corpus_score(translations, given).score,
        "signature": str(bleu.get_signature()),
        "chrf_signature": str(chrf.get_signature()),
    }
