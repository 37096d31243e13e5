"""The tokenizer of a pretrained translator."""

import base64
import json
import re
from typing import Any, Self

import tensorflow as tf

from keras_unidrop.data.tokenization.base import TokenizerFile
from keras_unidrop.data.tokenization.foreign_pieces import ForeignPieces, pieces_of
from keras_unidrop.data.tokenization.pretrained_tokenizer import LibraryPieces
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.data.tokenization.translator_files import TranslatorFiles, Wishes
from keras_unidrop.dropout.vocabulary import word_start_ids
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import Framing, Prompt, SpecialIds
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike

_FORMAT_VERSION = 1
# A byte-level vocabulary writes a visible byte as that character, and the others from U+0100 on.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTE_OF = {chr(b): b for b in _VISIBLE} | {chr(256 + i): b for i, b in enumerate(_OTHERS)}


class TranslatorTokenizer(TokenizerFile):
    """A pretrained translator's subwords, and what tells it the direction.

    SentencePiece runs in the graph. Any other kind, such as BART's, runs in the `tokenizers`
    library, so an export takes ids rather than text. Text such as "</s>" stays text.

    Args:
        proto: What `save` writes. See `from_pretrained`.

    Attributes:
        prompt: The ids that pipelines and the search put around each sentence.
        target: What tokenizes translations, as this object tokenizes sources.
    """

    placeholders = None
    has_placeholders = False

    def __init__(self, proto: bytes) -> None:
        super().__init__(proto)
        try:
            stored = json.loads(proto)
            if stored["format_version"] > _FORMAT_VERSION:
                raise InputError("This tokenizer is from a newer release of keras_unidrop.")
            self._read(stored)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError("This is not a pretrained translator's tokenizer.") from error

    def _read(self, stored: dict[str, Any]) -> None:
        self.vocabulary = tuple(stored["pieces"])
        self.special_ids = special = SpecialIds(*stored["special_ids"])
        silent, splitting = {*stored["silent"]}, stored["splitting"]
        self.library_spec = splitting.get("library")
        ids = {piece: i for i, piece in enumerate(self.vocabulary) if i not in silent}
        decoder = (self.library_spec or {}).get("decoder") or {}
        spell = _byte_level if decoder.get("type") == "ByteLevel" else _sentencepiece
        spellings = [b"" if i in silent else spell(p) for i, p in enumerate(self.vocabulary)]
        self.blank_ids = [i for i, s in enumerate(spellings) if not s.strip()]
        with tf.init_scope():
            self._spellings = tf.constant(spellings)
            if self.library_spec:
                self.operations: Any = None
                self._source = self.target = LibraryPieces(self.library_spec)
            else:
                models = [base64.b64decode(model) for model in splitting.values()]
                if not all(map(pieces_of, models)):
                    raise ValueError
                self.operations = [ForeignPieces(model, ids, special.unknown) for model in models]
                self._source, self.target = self.operations[0], self.operations[-1]
            prompt, prefix = Prompt(*stored["prompt"]), stored["prefix"].strip()
            words = self._source.tokenize(tf.constant([prefix])).values.numpy().tolist()
        self._space = " " if prefix and self.library_spec else ""  # It is part of the next word.
        self.prompt = prompt._replace(source=(*prompt.source, *words), banned=tuple(prompt.banned))
        others = (*self.prompt.source, *(() if prompt.target is None else (prompt.target,)))
        self.framing = Framing(*special[:3], other_protected=others)

    @classmethod
    def from_pretrained(
        cls,
        source: PathLike,
        *,
        source_prefix: str | None = None,
        source_language: str | None = None,
        target_language: str | None = None,
    ) -> Self:
        """Returns the tokenizer of a model on the Hugging Face Hub or in a local folder.

        What the model's files do not settle must be given, and the error lists the choices.

        Args:
            source: The name or the folder.
            source_prefix: Words before each source, as T5's "translate English to German: ".
            source_language: For a model of many languages, its code for the source's.
            target_language: And for the translation's.
        """
        wishes = Wishes(source_prefix, source_language, target_language)
        for name, value in wishes._asdict().items():
            checks.check_text(name, "" if value is None else value)
        files = TranslatorFiles(source)
        special, prompt, prefix = files.prompt(wishes)
        stored = {"format_version": _FORMAT_VERSION, "special_ids": special, "prefix": prefix}
        stored |= {"prompt": prompt, "silent": files.silent, "pieces": files.pieces}
        return cls(json.dumps({**stored, "splitting": files.splitting}).encode())

    @property
    def vocabulary_size(self) -> int:
        """The number of ids, which is the model's."""
        return len(self.vocabulary)

    @property
    def word_start_ids(self) -> list[int]:
        """The ids that begin a word."""
        return word_start_ids({piece: i for i, piece in enumerate(self.vocabulary)})

    def tokenize(self, text: Any) -> tf.RaggedTensor:
        """Returns the ids of a vector of sources, with neither the prompt nor the end id."""
        text = tf.convert_to_tensor(text, tf.string)
        if self._space:
            return self._source.tokenize(text, self._space)
        return self._source.tokenize(text)

    def detokenize(self, ids: Any) -> tf.Tensor:
        """Returns each row's text. Special ids leave none."""
        if isinstance(ids, list | tuple):
            ids = tf.ragged.constant(ids, tf.int32)
        joined = tf.strings.reduce_join(tf.gather(self._spellings, ids), axis=-1)
        return tf.strings.strip(tf.strings.unicode_transcode(joined, "UTF-8", "UTF-8"))


EitherTokenizer = Tokenizer | TranslatorTokenizer


def _sentencepiece(piece: str) -> bytes:
    if re.fullmatch(r"<0x[0-9A-F]{2}>", piece):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()


def _byte_level(piece: str) -> bytes:
    return b"".join(bytes([_BYTE_OF[c]]) if c in _BYTE_OF else c.encode() for c in piece)


def as_model_reads(rows: tf.Tensor, tokenizer: EitherTokenizer) -> tf.Tensor:
    """Takes padded sources that start with the prompt, one a row or packed.

    For a model that reads its language's id behind the end id, it moves that there.
    """
    special, prompt = tokenizer.special_ids, tokenizer.prompt
    if not prompt.language_is_last:
        return rows
    moved = tf.where(rows == special.end, prompt.source[0], tf.roll(rows, -1, axis=1))
    return tf.where(rows == special.padding, rows, moved)
