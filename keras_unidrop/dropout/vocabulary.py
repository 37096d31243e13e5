"""What word dropout needs to know of a vocabulary: its special ids, and where words begin.

It reads anyone's tokenizer, and imports none of their libraries.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_unidrop.errors import InputError

HAN = "\u3400-\u9fff"  # Chinese characters.
# The letters of scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, kana and
# Chinese characters. It is the inside of a character class, for Python and for TensorFlow.
UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{HAN}"

_SPACE_MARKS = ("▁", "Ġ")


def word_start_ids(ids: Mapping[str, int]) -> list[int]:
    """Returns the ids that begin a word, given each subword's id.

    The vocabulary marks either a word's first subword, or with "##" the others. In a script without
    spaces, each subword counts as a word.
    """
    marks = [sum(piece.startswith(each) for piece in ids) for each in ("##", _SPACE_MARKS)]
    if marks[0] >= marks[1]:
        return [i for piece, i in ids.items() if not piece.startswith("##")]
    return [
        i
        for piece, i in ids.items()
        if piece.startswith(_SPACE_MARKS) or re.match(f"[{UNSPACED}]", piece)
    ]


_PADDING_TOKENS = ("[PAD]", "<pad>")
_BRACKETED = re.compile(r"\[\w+\]|</?\w+>")


class Vocabulary(NamedTuple):
    """The padding id, all ids that are never dropped, and those that begin a word if known."""

    padding: int
    protected: tuple[int, ...]
    word_starts: list[int] | None = None


def vocabulary_of(tokenizer: Any) -> Vocabulary:
    """Reads our tokenizers, a `TextVectorization`, and those of keras-hub and Hugging Face."""
    if hasattr(tokenizer, "framing"):
        framing = tokenizer.framing
        return Vocabulary(framing.padding, framing.protected_ids, tokenizer.word_start_ids)
    if hasattr(tokenizer, "adapt") and hasattr(tokenizer, "get_vocabulary"):
        return _text_vectorization(tokenizer)
    if hasattr(tokenizer, "all_special_ids"):  # transformers
        return _of(tokenizer.pad_token_id, tokenizer.all_special_ids, tokenizer.get_vocab())
    if hasattr(tokenizer, "to_str"):  # Hugging Face's `tokenizers`
        return _tokenizer_json(json.loads(tokenizer.to_str()))
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A preprocessor of keras-hub.
    if hasattr(tokenizer, "special_token_ids"):
        return _keras_hub(tokenizer)
    raise InputError(
        "`tokenizer` must be a TextVectorization layer, or a tokenizer of keras-hub, of Hugging "
        f"Face or of this package. Received: {type(tokenizer).__name__}"
    )


def _text_vectorization(layer: Any) -> Vocabulary:
    """Id 0 pads and id 1 is an unknown word. Special words stand in brackets, as `[mask]` does."""
    words = [str(word) for word in layer.get_vocabulary()]
    marks = [i for i, word in enumerate(words) if i > 1 and _BRACKETED.fullmatch(word)]
    return Vocabulary(0, (0, *marks), list(range(len(words))))


def _tokenizer_json(spec: Mapping[str, Any]) -> Vocabulary:
    ids = ids_by_subword(spec)
    special = [token["id"] for token in spec["added_tokens"] if token["special"]]
    usual = next((ids[token] for token in _PADDING_TOKENS if token in ids), None)
    return _of((spec.get("padding") or {}).get("pad_id", usual), special, ids)


def ids_by_subword(spec: Mapping[str, Any]) -> dict[str, int]:
    """Returns each subword's id, given the content of a `tokenizer.json`."""
    ids = spec["model"]["vocab"]
    ids = ids if isinstance(ids, dict) else {piece: i for i, (piece, _) in enumerate(ids)}
    return ids | {token["content"]: token["id"] for token in spec.get("added_tokens", ())}


def _keras_hub(tokenizer: Any) -> Vocabulary:
    ids = {piece: tokenizer.token_to_id(piece) for piece in tokenizer.get_vocabulary()}
    # A bare WordPiece tokenizer declares no special tokens, though its vocabulary has BERT's.
    usual = [ids[token] for token in ("[PAD]", "[CLS]", "[SEP]", "[MASK]") if token in ids]
    padding = getattr(tokenizer, "pad_token_id", ids.get("[PAD]"))
    return _of(padding, [*tokenizer.special_token_ids, *usual], ids)


def _of(padding: int | None, special: list[int], ids: Mapping[str, int]) -> Vocabulary:
    padding = int(padding or 0)
    protected = tuple(sorted({padding, *map(int, special)}))
    return Vocabulary(padding, protected, word_start_ids(ids))
