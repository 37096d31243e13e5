"""Someone else's SentencePiece model, in graph operations that TF Serving links."""

import base64
from collections.abc import Mapping
from typing import Any

import sentencepiece
import tensorflow as tf
from sentencepiece import sentencepiece_model_pb2

from keras_unidrop.data.tokenization.base import tensorflow_text
from keras_unidrop.errors import InputError

_Piece = sentencepiece_model_pb2.ModelProto.SentencePiece


class ForeignPieces(tf.Module):
    """Splits text as a SentencePiece model does, and gives the pieces a vocabulary's own ids.

    Args:
        proto: The serialised model.
        ids: Each piece's id.
        unknown: The id of any other piece.
    """

    def __init__(self, proto: bytes, ids: Mapping[str, int], unknown: int) -> None:
        super().__init__()
        self.pieces = tensorflow_text().SentencepieceTokenizer(model=proto, out_type=tf.string)
        entries = tf.lookup.KeyValueTensorInitializer([*ids], [*ids.values()], tf.string, tf.int64)
        self.table = tf.lookup.StaticHashTable(entries, unknown)

    def tokenize(self, text: tf.Tensor) -> tf.RaggedTensor:
        """Returns the ids of a vector of strings."""
        return tf.cast(self.table.lookup(self.pieces.tokenize(text)), tf.int32)


def pieces_of(proto: bytes) -> list[str]:
    """Returns a model's pieces, in the order of its own ids."""
    model = sentencepiece.SentencePieceProcessor()
    try:
        model.LoadFromSerializedProto(proto)
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError("This is not a SentencePiece model.") from error
    return [model.id_to_piece(index) for index in range(model.get_piece_size())]


def as_sentencepiece(spec: Mapping[str, Any]) -> bytes | None:
    """Returns the unigram model that a `tokenizer.json` was made from, if it does nothing more."""
    model, added = spec["model"], spec.get("added_tokens", ())
    normalizers = _steps(spec.get("normalizer"), "normalizers")
    maps = [step.get("precompiled_charsmap") for step in normalizers if not _tidies_spaces(step)]
    *splits, marking = _steps(spec.get("pre_tokenizer"), "pretokenizers") or [{}]
    marks_words = (marking.get("type"), marking.get("replacement")) == ("Metaspace", "▁")
    marks_first = marking.get("add_prefix_space", True) and marking.get("prepend_scheme") != "never"
    if not (
        isinstance(model["vocab"], list)
        and model.get("unk_id") is not None
        and not model.get("byte_fallback")
        and marks_words
        and marks_first
        and all(step["type"] == "WhitespaceSplit" for step in splits)
        and all(token["special"] for token in added)
        and len(maps) == 1
        and maps[0]
        and len({piece for piece, _ in model["vocab"]} - {""}) == len(model["vocab"])
    ):
        return None
    special = {token["content"] for token in added}
    proto = sentencepiece_model_pb2.ModelProto()
    proto.normalizer_spec.precompiled_charsmap = base64.b64decode(maps[0])
    for index, (piece, score) in enumerate(model["vocab"]):
        kind = _Piece.CONTROL if piece in special else _Piece.NORMAL
        kind = _Piece.UNKNOWN if index == model["unk_id"] else kind
        proto.pieces.add(piece=piece, score=score, type=kind)
    return proto.SerializeToString()


def _steps(part: Mapping[str, Any] | None, key: str) -> list[Mapping[str, Any]]:
    return part.get(key, [part]) if part else []


def _tidies_spaces(step: Mapping[str, Any]) -> bool:
    """SentencePiece does that by itself."""
    return step["type"] == "Strip" or step.get("pattern") == {"Regex": " {2,}"}
