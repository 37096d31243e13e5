"""The tokenizer of a pretrained encoder."""

import functools
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import tensorflow as tf

from keras_unidrop.data.tokenization.base import TokenizerFile
from keras_unidrop.data.tokenization.wordpiece import WordPiece, is_wordpiece
from keras_unidrop.dropout.vocabulary import vocabulary_in, word_start_ids
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import Framing
from keras_unidrop.utils import hub
from keras_unidrop.utils.files import PathLike

# The padding, the start, the end, and how many ends stand between the sentences of a pair.
_FRAMINGS = (("[PAD]", "[CLS]", "[SEP]", 1), ("<pad>", "<s>", "</s>", 2))


class PretrainedTokenizer(TokenizerFile):
    """A BERT or RoBERTa tokenizer. Text such as "[SEP]" stays text, and gets no special id.

    WordPiece runs in the graph. Any other kind runs in the `tokenizers` library, so an export
    takes ids rather than text.

    Args:
        proto: The content of a `tokenizer.json`. See `from_pretrained`.
    """

    def __init__(self, proto: bytes) -> None:
        try:
            spec = json.loads(proto)
            ids = vocabulary_in(spec)
            in_graph = is_wordpiece(spec)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError("This is not a Hugging Face tokenizer.json.") from error
        framings = [row for row in _FRAMINGS if all(token in ids for token in row[:3])]
        if not framings:
            raise InputError("The tokenizer has neither BERT's special tokens nor RoBERTa's.")
        padding, start, end, ends_between = framings[0]
        super().__init__(proto)
        self.framing = Framing(ids[padding], ids[start], ids[end], ends_between)
        self._ids = ids
        self._suffix_mark = spec["model"].get("continuing_subword_prefix")
        with tf.init_scope():
            self.operations: Any = WordPiece(spec) if in_graph else None
        self._library = None if in_graph else library_tokenizer(spec)

    @classmethod
    def from_pretrained(cls, source: PathLike) -> Self:
        """Returns the tokenizer of a model on the Hugging Face Hub or in a local folder."""
        if path := hub.find_file(source, "tokenizer.json"):
            return cls.load(path)
        if path := hub.find_file(source, "vocab.txt"):
            settings = hub.find_file(source, "tokenizer_config.json")
            return cls(_bert_spec(path, hub.read_json(settings) if settings else {}))
        raise InputError(f"{source} has neither a tokenizer.json nor a vocab.txt.")

    @property
    def vocabulary_size(self) -> int:
        """The number of ids."""
        return max(self._ids.values()) + 1

    @property
    def word_start_ids(self) -> list[int]:
        """The ids that begin a word."""
        if self._suffix_mark:
            return [i for piece, i in self._ids.items() if not piece.startswith(self._suffix_mark)]
        return word_start_ids(self._ids)

    def tokenize(self, text: Any) -> tf.RaggedTensor:
        """Returns the ids of a vector of strings, with no start or end id."""
        text = tf.convert_to_tensor(text, tf.string)
        if self._library is None:
            return self.operations.tokenize(text)
        rows = [self._library(line.decode(errors="replace").strip()) for line in text.numpy()]
        ids = tf.constant([i for row in rows for i in row], tf.int32)
        return tf.RaggedTensor.from_row_lengths(ids, tf.constant(list(map(len, rows)), tf.int64))


def library_tokenizer(spec: dict[str, Any]) -> Callable[[str], list[int]]:
    """Returns the `tokenizers` library's function from a text to its ids."""
    try:
        import tokenizers
    except ImportError:
        raise hub.missing_extra() from None
    try:
        tokenizer = tokenizers.Tokenizer.from_str(
            json.dumps({**_without_special_pieces(spec), "padding": None, "truncation": None})
        )
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(f"The tokenizers library cannot read this: {error}") from error
    if hasattr(tokenizer, "compile"):  # From its version 1.0 on.
        encode = functools.partial(tokenizer.compile().encode, encode_special_tokens=True)
    else:
        tokenizer.encode_special_tokens = True
        encode = tokenizer.encode
    return lambda text: list(encode(text, add_special_tokens=False).ids)


def _without_special_pieces(spec: dict[str, Any]) -> dict[str, Any]:
    """A unigram model, such as XLM-RoBERTa's, would find "<s>" in text as it finds any subword.

    So those pieces get a space, which its input never holds.
    """
    if not isinstance(spec["model"]["vocab"], list):
        return spec
    added = spec.get("added_tokens", [])
    special = {token["content"] for token in added if token["special"]}
    pieces = [[f"{p} " if p in special else p, score] for p, score in spec["model"]["vocab"]]
    ordinary = [token for token in added if not token["special"]]
    return {**spec, "added_tokens": ordinary, "model": {**spec["model"], "vocab": pieces}}


def _bert_spec(path: Path, settings: dict[str, Any]) -> bytes:
    """Writes the `tokenizer.json` of a model that has only the older `vocab.txt`."""
    pieces = path.read_text("utf-8", "replace").removesuffix("\n").split("\n")
    if "do_lower_case" not in settings and any(p.istitle() and p.isalpha() for p in pieces):
        warnings.warn(
            f"{path} has capitals, but text will be put in small letters, as no "
            "tokenizer_config.json with do_lower_case was found beside it or in the cache.",
            stacklevel=3,
        )
    spec = {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: index for index, piece in enumerate(pieces)},
        },
    }
    return json.dumps(spec).encode()
