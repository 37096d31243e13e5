"""The tokenizer of a pretrained encoder."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from keras_unidrop.data.tokenization.base import TokenizerFile, tensorflow_text
from keras_unidrop.data.tokenization.foreign_pieces import ForeignPieces, as_sentencepiece
from keras_unidrop.dropout.vocabulary import ids_by_subword, word_start_ids
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import Framing
from keras_unidrop.utils import hub
from keras_unidrop.utils.files import PathLike

# The padding, the start, the end, and how many ends stand between the sentences of a pair.
_FRAMINGS = (("[PAD]", "[CLS]", "[SEP]", 1), ("<pad>", "<s>", "</s>", 2))
# The classes of `transformers` that are BERT's tokenizer, and those that a tokenizer.json holds
# in full. Others do work of their own, as BertJapaneseTokenizer splits words with MeCab.
_BERT_CLASSES = ("Bert", "ConvBert", "DistilBert", "Electra", "MobileBert", "SqueezeBert")
_JSON_CLASSES = ("Camembert", "MPNet", "PreTrained", "Roberta", "TokenizersBackend", "XLMRoberta")
# The keys of tokenizer_config.json that overrule BERT's normalizer, and their names there.
_NORMALIZER_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_INVISIBLE = r"[\x{0}-\x{8}\x{b}\x{c}\x{e}-\x{1f}\x{7f}-\x{9f}\x{fffd}\p{Cf}\p{Co}]"
_SPACE = r"[\s\p{Z}]"
_IDEOGRAPH = (
    r"([\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2a6df}"
    r"\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}])"
)
_PUNCTUATION = r"([[:punct:]\p{P}])"


class PretrainedTokenizer(TokenizerFile):
    """An encoder's tokenizer. Text such as "[SEP]" stays text, and gets no special id.

    WordPiece and SentencePiece run in the graph. Any other kind runs in the `tokenizers` library,
    so an export takes ids rather than text.

    Args:
        proto: The content of a `tokenizer.json`. See `from_pretrained`.
    """

    def __init__(self, proto: bytes) -> None:
        try:
            spec = json.loads(proto)
            ids = ids_by_subword(spec)
            has_wordpieces, unigram = is_wordpiece(spec), as_sentencepiece(spec)
            template = _pair_template(spec.get("post_processor"))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError("This is not a Hugging Face tokenizer.json.") from error
        super().__init__(proto)
        self.framing = _framing(ids, template)
        self._ids = ids
        self._suffix_mark = spec["model"].get("continuing_subword_prefix")
        self.unknown_id = spec["model"].get("unk_id", ids.get(spec["model"].get("unk_token")))
        self.operations: Any = None
        with tf.init_scope():
            if has_wordpieces:
                self.operations = WordPiece(spec)
            elif unigram:
                words = {
                    piece: i for piece, i in ids.items() if i not in self.framing.protected_ids
                }
                self.operations = ForeignPieces(unigram, words, self.unknown_id)
        self._pieces = self.operations or LibraryPieces(spec)

    @classmethod
    def from_pretrained(cls, source: PathLike) -> Self:
        """Returns the tokenizer of a model on the Hugging Face Hub or in a local folder."""
        settings = hub.read_settings(source, "tokenizer_config.json")
        name = settings.get("tokenizer_class")
        name = name or hub.read_settings(source, "config.json").get("tokenizer_class")
        kind = str(name or "Bert").removesuffix("Fast").removesuffix("Tokenizer")
        if kind not in _BERT_CLASSES + _JSON_CLASSES:
            raise InputError(
                f"{source} has the tokenizer_class {name}, which is not supported. The supported "
                "ones are BERT's, RoBERTa's, XLM-RoBERTa's, CamemBERT's, MPNet's and a plain "
                "tokenizer.json."
            )
        is_bert = kind in _BERT_CLASSES
        if path := hub.find_file(source, "tokenizer.json"):
            spec = hub.read_json(path)
        elif is_bert and (path := hub.find_file(source, "vocab.txt")):
            spec = _bert_spec(path, knows_case="do_lower_case" in settings)
        else:
            raise InputError(f"{source} has no tokenizer.json, and no vocab.txt of BERT's.")
        normalizer = spec.get("normalizer") or {}
        if (is_bert or kind == "MPNet") and normalizer.get("type") == "BertNormalizer":
            normalizer |= {new: settings[k] for k, new in _NORMALIZER_KEYS.items() if k in settings}
        try:
            return cls(json.dumps(spec, ensure_ascii=False).encode())
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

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
        return self._pieces.tokenize(tf.convert_to_tensor(text, tf.string))


class LibraryPieces:
    """Has the `tokenizers` library split text. A graph that calls it cannot be exported."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._encode = library_tokenizer(spec)

    def tokenize(self, text: tf.Tensor, before: str = "") -> tf.RaggedTensor:
        """Returns the ids of a vector of strings. Each that is not blank gets `before` first."""

        def encode(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            stripped = (line.decode(errors="replace").strip() for line in lines)
            rows = [self._encode(line and before + line) for line in stripped]
            ids = np.array([i for row in rows for i in row], "int32")
            return ids, np.array([len(row) for row in rows], "int64")

        text = tf.convert_to_tensor(text, tf.string)
        found = tf.numpy_function(encode, [text], (tf.int32, tf.int64), stateful=False)
        ids, lengths = (tf.ensure_shape(each, [None]) for each in found)
        return tf.RaggedTensor.from_row_lengths(ids, lengths, validate=False)


def is_wordpiece(spec: dict[str, Any]) -> bool:
    """Whether `WordPiece` does all that a `tokenizer.json` asks for."""
    kinds = [(spec.get(part) or {}).get("type") for part in ("normalizer", "pre_tokenizer")]
    has_own_words = not all(token["special"] for token in spec.get("added_tokens", ()))
    is_bert = kinds == ["BertNormalizer", "BertPreTokenizer"] and spec["normalizer"]["clean_text"]
    return is_bert and "max_input_chars_per_word" in spec["model"] and not has_own_words


class WordPiece(tf.Module):
    """BERT's tokenizer, in graph operations that TF Serving links."""

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__()
        rules, model = spec["normalizer"], spec["model"]
        self._lower = rules["lowercase"]
        self._plain = self._lower if rules["strip_accents"] is None else rules["strip_accents"]
        self._split_ideographs = rules["handle_chinese_chars"]
        self._longest_word = model["max_input_chars_per_word"]
        self._unknown = model["unk_token"]
        vocabulary = model["vocab"]
        entries = tf.lookup.KeyValueTensorInitializer(
            list(vocabulary), list(vocabulary.values()), tf.string, tf.int64
        )
        self.table = tf.lookup.StaticHashTable(entries, -1)
        self._subwords = tensorflow_text().WordpieceTokenizer(
            self.table,
            model["continuing_subword_prefix"],
            max_bytes_per_word=4 * self._longest_word,
            unknown_token=self._unknown,
        )

    def tokenize(self, text: tf.Tensor) -> tf.RaggedTensor:
        """Returns the ids of a vector of strings."""
        replace = tf.strings.regex_replace
        text = replace(tf.strings.unicode_transcode(text, "UTF-8", "UTF-8"), _INVISIBLE, "")
        if self._split_ideographs:
            text = replace(text, _IDEOGRAPH, r" \1 ")
        if self._plain:
            text = replace(tensorflow_text().normalize_utf8(text, "NFD"), r"\p{Mn}", "")
        if self._lower:  # The original lowers letter by letter, so a final Σ does not become ς.
            text = tf.strings.lower(replace(text, "Σ", "σ"), "utf-8")
        words = tf.strings.split(replace(replace(text, _PUNCTUATION, r" \1 "), _SPACE, " "))
        fits = tf.strings.length(words.values, "UTF8_CHAR") <= self._longest_word
        words = words.with_values(tf.where(fits, words.values, self._unknown))
        return tf.cast(self._subwords.tokenize(words).merge_dims(1, 2), tf.int32)


def _pair_template(processor: dict[str, Any] | None) -> list[tuple[str, int]] | None:
    """Returns the parts of a pair, each with its type id. "A" and "B" are the sentences."""
    for step in (processor or {}).get("processors", [processor or {}]):
        if step.get("type") == "TemplateProcessing":
            return [
                (each["id"], each["type_id"]) for part in step["pair"] for each in part.values()
            ]
        if step.get("type") in ("BertProcessing", "RobertaProcessing"):
            ends_between, second_type = (1, 1) if step["type"] == "BertProcessing" else (2, 0)
            return _pair(step["cls"][0], step["sep"][0], ends_between, second_type)
    return None


def _pair(start: str, end: str, ends_between: int, second_type: int) -> list[tuple[str, int]]:
    second = [*[end] * (ends_between - 1), "B", end]
    return [(start, 0), ("A", 0), (end, 0), *((part, second_type) for part in second)]


def _framing(ids: dict[str, int], template: list[tuple[str, int]] | None) -> Framing:
    """Follows the template of a pair. Without one, the names of the special tokens decide."""
    usual = [row for row in _FRAMINGS if all(token in ids for token in row[:3])]
    if not usual:
        raise InputError("The tokenizer has neither BERT's special tokens nor RoBERTa's.")
    template = template or _pair(*usual[0][1:], second_type=1)
    ends_between, second_type = len(template) - 4, template[-1][1]
    for padding, start, end, _ in usual:
        if template == _pair(start, end, ends_between, second_type):
            return Framing(ids[padding], ids[start], ids[end], ends_between, second_type)
    shown = " ".join(f"{part}:{type_id}" for part, type_id in template)
    raise InputError(f"The tokenizer's template for a pair, {shown}, is not supported.")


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


def _bert_spec(path: Path, knows_case: bool) -> dict[str, Any]:
    """Returns the `tokenizer.json` of a model that has only the older `vocab.txt`."""
    pieces = path.read_text("utf-8", "replace").removesuffix("\n").split("\n")
    if not knows_case and any(piece.istitle() and piece.isalpha() for piece in pieces):
        raise InputError(
            f"{path} has capitals, but nothing says whether the model reads them. Give its folder "
            'a tokenizer_config.json with {"do_lower_case": false}, or true.'
        )
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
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
