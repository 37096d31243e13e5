"""A SentencePiece vocabulary that is trained in Python and applied inside the graph."""

import io
import logging
import random
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import sentencepiece
import tensorflow as tf
import tensorflow_text
from sentencepiece import sentencepiece_model_pb2

from keras_unidrop.data.autotune import without_autotuning
from keras_unidrop.data.tokenization.base import TokenizerFile
from keras_unidrop.data.tokenization.normalization import normalization_rules
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID, Framing
from keras_unidrop.utils import checks
from keras_unidrop.utils.word_starts import word_start_ids

logger = logging.getLogger(__name__)

_SAMPLE_SENTENCES = 400_000
_SAMPLE_SENTENCE_BYTES = 2048
# Text is cut to this many bytes for each id allowed before anything else looks at it.
_BYTES_PER_ID = 64


class Tokenizer(TokenizerFile):
    """Subwords for both languages. Ids: 0 padding, 1 unknown, 2 start, 3 end.

    A character outside the vocabulary is spelt in bytes, so any text comes back as it went in,
    apart from NFC, tidied white space and removed control characters.

    Args:
        proto: A serialised SentencePiece model. See `train` and `load`.

    Example:

    ```python
    tokenizer = ud.data.Tokenizer.train(["Guten Morgen.", "Good morning."], vocabulary_size=400)
    tokenizer.detokenize(tokenizer.tokenize(["Guten Tag."]))
    ```
    """

    framing = Framing()

    def __init__(self, proto: bytes) -> None:
        try:
            pieces = sentencepiece.SentencePieceProcessor(model_proto=proto)
            special = (pieces.pad_id(), pieces.unk_id(), pieces.bos_id(), pieces.eos_id())
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError("This is not a SentencePiece model.") from error
        if special != (PAD_ID, UNKNOWN_ID, START_ID, END_ID):
            raise InputError(
                "The SentencePiece model must have pad_id=0, unk_id=1, bos_id=2 and eos_id=3, "
                f"but has {special}."
            )
        super().__init__(proto)
        self._pieces = tuple(pieces.id_to_piece(i) for i in range(pieces.get_piece_size()))
        with tf.init_scope():
            self.operations = tensorflow_text.SentencepieceTokenizer(model=proto)

    @classmethod
    def train(
        cls, texts: tf.data.Dataset | Iterable[Any], vocabulary_size: int = 8000, seed: int = 0
    ) -> Self:
        """Learns byte-pair subwords from a sample of at most 400,000 sentences.

        Args:
            texts: A dataset or iterable of strings, or of tuples of them such as sentence pairs.
            vocabulary_size: The most ids to have. A small corpus gives fewer.
            seed: Chooses the sample.
        """
        checks.check_integer("vocabulary_size", vocabulary_size, minimum=END_ID + 1)
        sample = _sample(_sentences(texts), seed)
        if not sample:
            raise InputError("There is no text to train a tokenizer on: every line is blank.")
        tokenizer = cls(_learn(sample, vocabulary_size))
        if tokenizer.vocabulary_size < vocabulary_size:
            logger.info(
                "The vocabulary has %d subwords: the text is too small for %d.",
                tokenizer.vocabulary_size,
                vocabulary_size,
            )
        return tokenizer

    @property
    def vocabulary_size(self) -> int:
        """The number of ids."""
        return len(self._pieces)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """Each id's subword. "▁" marks the start of a word."""
        return self._pieces

    @property
    def word_start_ids(self) -> list[int]:
        """The ids that begin a word. In a script without spaces, each subword is a word."""
        return self._word_starts(unspaced=True)

    def _word_starts(self, unspaced: bool) -> list[int]:
        return word_start_ids({piece: i for i, piece in enumerate(self._pieces)}, unspaced)

    def tokenize(self, text: Any) -> tf.Tensor | tf.RaggedTensor:
        """Returns one string's ids, or a batch's as a ragged tensor, with no start or end id."""
        return self.operations.tokenize(tf.convert_to_tensor(text, tf.string))

    def detokenize(self, ids: Any) -> tf.Tensor:
        """Reverses `tokenize`. Padding, start and end ids leave no text."""
        if isinstance(ids, list | tuple):
            ids = tf.ragged.constant(ids, tf.int32)
        return self.operations.detokenize(tf.cast(ids, tf.int32))


def tokenize_start(
    tokenizer: Any, text: tf.Tensor, limit: int
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Returns at most `limit` ids for each string, and whether it had to be cut."""
    ids = tokenizer.tokenize(tf.strings.substr(text, 0, limit * _BYTES_PER_ID))
    cut = (ids.row_lengths() > limit) | (tf.strings.length(text) > limit * _BYTES_PER_ID)
    return ids[:, :limit], cut


def _sentences(texts: tf.data.Dataset | Iterable[Any]) -> Iterator[bytes]:
    if isinstance(texts, str | bytes | Path):
        raise InputError("`texts` must be sentences, such as the result of `read_parallel`.")
    if isinstance(texts, tf.data.Dataset):
        if texts.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise InputError("`texts` repeats without end. Pass the dataset before `repeat`.")
        for batch in without_autotuning(texts.batch(4096)).as_numpy_iterator():
            for column in tf.nest.flatten(batch):
                if column.dtype == object:
                    yield from column.ravel()
        return
    for item in texts:
        for text in tf.nest.flatten(item):
            yield text.encode() if isinstance(text, str) else text


def _sample(sentences: Iterable[bytes], seed: int) -> list[str]:
    """Draws a uniform sample in bounded memory."""
    generator = random.Random(seed)
    sample: list[bytes] = []
    for seen, sentence in enumerate(s[:_SAMPLE_SENTENCE_BYTES] for s in sentences if s.strip()):
        if seen < _SAMPLE_SENTENCES:
            sample.append(sentence)
        elif (slot := generator.randrange(seen + 1)) < _SAMPLE_SENTENCES:
            sample[slot] = sentence
    return [sentence.decode(errors="ignore") for sentence in sample]


def _learn(sentences: list[str], vocabulary_size: int) -> bytes:
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.tsv")
        rules.write_text(normalization_rules())
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sentences),
                model_writer=model,
                model_type="bpe",
                vocab_size=vocabulary_size,
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_tsv=str(rules),
                pad_id=PAD_ID,
                unk_id=UNKNOWN_ID,
                bos_id=START_ID,
                eos_id=END_ID,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
            if needed is None:
                raise InputError(f"SentencePiece cannot learn from this text: {error}") from error
            raise InputError(
                f"`vocabulary_size` must be at least {needed[1]}, for this text's characters and "
                f"the 256 bytes. Received: vocabulary_size={vocabulary_size}"
            ) from error
    # The model notes where its rules came from. Without that, equal text gives equal files.
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    proto.normalizer_spec.ClearField("normalization_rule_tsv")
    return proto.SerializeToString()
