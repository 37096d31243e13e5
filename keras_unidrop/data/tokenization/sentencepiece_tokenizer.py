"""A SentencePiece vocabulary that is trained in Python and applied inside the graph."""

import functools
import io
import logging
import math
import random
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import sentencepiece
import tensorflow as tf
from sentencepiece import sentencepiece_model_pb2

from keras_unidrop import migration
from keras_unidrop.data.in_memory import is_frame, pairs_dataset
from keras_unidrop.data.pair_chunks import chunks_of, has_chunks, sample_pairs, without_autotuning
from keras_unidrop.data.text.conventions import Conventions
from keras_unidrop.data.text.number_formats import NumberFormat
from keras_unidrop.data.text.patterns import KEPT_FORMATTING, tidy
from keras_unidrop.data.text.placeholders import PLACEHOLDERS, TURNS, Placeholders
from keras_unidrop.data.tokenization.base import TokenizerFile, tensorflow_text
from keras_unidrop.dropout.vocabulary import HAN, UNSPACED, word_start_ids
from keras_unidrop.errors import InputError
from keras_unidrop.recipe.presets import PRESETS
from keras_unidrop.tokens import OUR_IDS, Framing, Prompt, SpecialIds
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)

_SAMPLE_SENTENCES = 400_000
_SAMPLE_SENTENCE_BYTES = 2048
_USUAL_MOST_IDS = PRESETS["mini"].vocabulary_size
_FIXED_IDS = len(OUR_IDS) + len(PLACEHOLDERS) + 256  # The last are the bytes.
# With no spaces to stop them, merges would run on into whole phrases.
_PHRASE = re.compile(f"(?:[{HAN}].*){{4}}|[{UNSPACED}]{{9}}")
_COVERAGE = 0.9995  # SentencePiece gives ids to the characters that make up this share of the text.
# Text is cut to this many bytes for each id allowed before anything else looks at it.
_BYTES_PER_ID = 64

_SAMPLE_PAIRS = 200_000
# A model copes with sentences that are twice as long as all but a hundredth of its corpus.
_LENGTHS_MEASURED, _LEAST_LONGEST = 5000, 48

_LAST_COMPOSED = 0x2FFFF


class Tokenizer(TokenizerFile):
    """Subwords for both languages. Ids: 0 padding, 1 unknown, 2 start, 3 end.

    A character outside the vocabulary is spelt in bytes, so any text comes back as it went in,
    apart from NFC, tidied white space and removed invisible characters.

    Args:
        proto: A serialised SentencePiece model. See `train` and `load`.

    Example:

    ```python
    tokenizer = ud.data.Tokenizer.train(["Guten Morgen.", "Good morning."], vocabulary_size=400)
    tokenizer.detokenize(tokenizer.tokenize(["Guten Tag."]))
    ```
    """

    special_ids = OUR_IDS
    prompt = Prompt()

    def __init__(self, proto: bytes) -> None:
        try:
            # Given an empty file, the constructor of version 0.2.1 loads nothing and crashes later.
            pieces = sentencepiece.SentencePieceProcessor()
            pieces.LoadFromSerializedProto(proto)
            special = SpecialIds(pieces.pad_id(), pieces.bos_id(), pieces.eos_id(), pieces.unk_id())
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError("This is not a SentencePiece model.") from error
        if special.start < 0:  # Without a start id, a decoder starts with padding.
            special = special._replace(start=special.padding)
        if special != self.special_ids:
            ids = "pad_id={0}, unk_id={3}, bos_id={1} and eos_id={2}".format
            raise InputError(
                f"The SentencePiece model must have {ids(*self.special_ids)}, "
                f"but has {ids(*special)}."
            )
        self.framing = Framing(*special[:3])
        super().__init__(proto)
        self._pieces = tuple(pieces.id_to_piece(i) for i in range(pieces.get_piece_size()))
        self.placeholders = self._read_placeholders()
        with tf.init_scope():
            self.operations = tensorflow_text().SentencepieceTokenizer(model=proto)

    def _read_placeholders(self) -> Placeholders | None:
        kinds = sum(piece in set(PLACEHOLDERS) for piece in self._pieces) // TURNS
        if not kinds:
            return None
        stored = sentencepiece_model_pb2.ModelProto.FromString(self.proto).trainer_spec
        if not stored.accept_language:
            return Placeholders(Conventions(*migration.seen_characters(self._pieces)), kinds)
        try:
            return Placeholders(Conventions.from_json(stored.accept_language[0]), kinds)
        except (ValueError, TypeError, LookupError) as error:
            raise InputError("Its record of what to copy is damaged, or is too new.") from error

    def _with(self, conventions: Conventions) -> Self:
        # SentencePiece keeps this field for a note on the model's languages, and never reads it.
        proto = sentencepiece_model_pb2.ModelProto.FromString(self.proto)
        proto.trainer_spec.accept_language[:] = [conventions.to_json()]
        return type(self)(proto.SerializeToString())

    def _conventions_of(self, sources: list[bytes], targets: list[bytes]) -> Conventions:
        sides = [tidy(tf.constant(side, tf.string)) for side in (sources, targets)]
        lengths = self.tokenize(sides[0][:_LENGTHS_MEASURED]).row_lengths()
        longest = max(int(2 * np.percentile(lengths, 99)), _LEAST_LONGEST)
        found = Conventions.learn(*([text.decode() for text in side.numpy()] for side in sides))
        return found._replace(longest=longest)

    def _own_conventions(self) -> Conventions:
        if self.placeholders is None:
            raise InputError("This needs a tokenizer that was trained with `placeholders=True`.")
        return self.placeholders.conventions

    def adapted_to(self, pairs: Any) -> Self:
        """Returns a tokenizer with the same subwords, for a model that goes on to learn `pairs`.

        It no longer copies what these pairs teach, and writes numbers as their targets do.
        """
        own, sample = self._own_conventions(), sample_pairs(pairs_dataset(pairs), _SAMPLE_PAIRS)
        return self._with(own.updated(self._conventions_of(*sample)))

    def with_number_formats(self, source: str | None = None, target: str | None = None) -> Self:
        """Returns a tokenizer whose translator reads or writes numbers in another format.

        Args:
            source: A thousand and a half as the sources write it, such as "1.000,5".
            target: The same for translations, or "keep" to leave numbers as they are.
        """
        own = self._own_conventions()
        for name, example in (("source_numbers", source), ("target_numbers", target)):
            if example is not None:
                example = checks.check_number_format(name, example)
                chosen: Any = None if example == "keep" else NumberFormat.parse(example)
                own = own._replace(**{name: chosen}, numbers_are_named=True)
        if "keep" not in (source, target) and bool(own.source_numbers) != bool(own.target_numbers):
            raise InputError(
                "The pairs do not show how the other side writes numbers. Name both "
                "`source_numbers` and `target_numbers`."
            )
        return self._with(own)

    @classmethod
    def train(
        cls,
        texts: tf.data.Dataset | Iterable[Any],
        vocabulary_size: int | None = None,
        seed: int = 0,
        *,
        placeholders: bool = False,
    ) -> Self:
        """Learns byte-pair subwords from a sample of at most 400,000 sentences.

        Args:
            texts: A dataset, list, array or table of strings, or of sentence pairs.
            vocabulary_size: The most ids to have. A small corpus gives fewer. By default as
                many as suit the amount of text and its script, which is seldom over 4,000.
            seed: Chooses the sample.
            placeholders: Whether to add the subwords that stand for numbers, fields and tags. With
                them, `translation_dataset` teaches a model to copy, and `Translator` relies on it.
                From pairs, the tokenizer also learns how each side writes numbers.
        """
        if vocabulary_size is not None:
            checks.check_integer("vocabulary_size", vocabulary_size, minimum=len(OUR_IDS))
        checks.check_flag("placeholders", placeholders)
        pairs = _as_pairs(texts) if placeholders else None
        sample = _sample(_sentences(texts), seed)
        if not sample:
            raise InputError("There is no text to train a tokenizer on: every line is blank.")
        size = vocabulary_size or _size_for(sample, _USUAL_MOST_IDS)
        tokenizer = cls(_learn(sample, size, placeholders))
        if tokenizer.vocabulary_size < (vocabulary_size or 0):
            logger.info(
                "The vocabulary has %d subwords: the text does not give %d.",
                tokenizer.vocabulary_size,
                vocabulary_size,
            )
        if not placeholders:
            return tokenizer
        if pairs is not None:
            return tokenizer._with(tokenizer._conventions_of(*sample_pairs(pairs, _SAMPLE_PAIRS)))
        # Loose sentences do not say which language is which.
        found = tokenizer._conventions_of(*[[text.encode() for text in sample]] * 2)
        return tokenizer._with(found._replace(source_numbers=None, target_numbers=None, quotes=""))

    @property
    def vocabulary_size(self) -> int:
        """The number of ids."""
        return len(self._pieces)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """Each id's subword. "▁" marks the start of a word."""
        return self._pieces

    @property
    def target(self) -> Self:
        """What tokenizes translations: this same tokenizer."""
        return self

    @property
    def blank_ids(self) -> list[int]:
        """The ids that show no text: the bare word mark, white space and control bytes."""
        blank = {"▁", "<0x7F>", *(f"<0x{byte:02X}>" for byte in range(0x21))}
        return [i for i, piece in enumerate(self._pieces) if piece in blank]

    @property
    def has_placeholders(self) -> bool:
        """Whether it was trained with `placeholders=True`."""
        return self.placeholders is not None

    @property
    def word_start_ids(self) -> list[int]:
        """The ids that begin a word. In a script without spaces, each subword is a word."""
        return word_start_ids({piece: i for i, piece in enumerate(self._pieces)})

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


def suitable_vocabulary_size(texts: tf.data.Dataset, most: int) -> int:
    """Returns the size that suits the text. It is over `most` only if the characters need that."""
    return _size_for(_sample(_sentences(texts), seed=0), most)


def _size_for(sample: list[str], most: int) -> int:
    """Too many merges for the text would make subwords of whole phrases, each seen a few times."""
    text = "".join(sample)
    counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), "uint32"))
    characters = 1 + int(np.sum(np.sort(counts)[::-1].cumsum() < _COVERAGE * len(text)))
    merges = 2 * len(text.encode()) ** 0.5 if len(sample) < _SAMPLE_SENTENCES else most
    size = max(min(_FIXED_IDS + characters + merges, most), _FIXED_IDS + 1.25 * characters + 10)
    return most if size == most else 10 * math.ceil(size / 10)


def _as_pairs(texts: Any) -> tf.data.Dataset | None:
    """Returns the texts as a dataset, if they are pairs and can be read again."""
    if isinstance(texts, Iterator):
        return None
    try:
        pairs = pairs_dataset(texts)
    except InputError:
        return None
    return pairs if pairs.element_spec == (tf.TensorSpec((), tf.string),) * 2 else None


def _sentences(texts: tf.data.Dataset | Iterable[Any]) -> Iterator[bytes]:
    if isinstance(texts, str | bytes | Path):
        raise InputError("`texts` must be sentences, such as the result of `read_parallel`.")
    if isinstance(texts, tf.data.Dataset):
        if texts.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise InputError("`texts` repeats without end. Pass the dataset before `repeat`.")
        if has_chunks(texts):
            for sources, targets in chunks_of(texts, 4096):
                yield from sources + targets
            return
        for batch in without_autotuning(texts.batch(4096)).as_numpy_iterator():
            for column in tf.nest.flatten(batch):
                if column.dtype == object:
                    yield from column.ravel()
        return
    if is_frame(texts):
        texts = [texts[name] for name in getattr(texts, "columns", texts)]  # type: ignore[index]
    for item in texts:
        yield from _cells(item)


def _cells(item: Any) -> Iterator[bytes]:
    """Yields the strings in nested lists and arrays. Numbers, such as labels, are no text."""
    if isinstance(item, str | bytes):
        yield item.encode(errors="replace") if isinstance(item, str) else item
    elif tf.is_tensor(item):
        yield from _cells(item.numpy())
    elif isinstance(item, Iterable):
        for part in item.values() if isinstance(item, Mapping) else item:
            yield from _cells(part)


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


def _learn(sentences: list[str], vocabulary_size: int, placeholders: bool) -> bytes:
    copying: dict[str, Any] = {"user_defined_symbols": list(PLACEHOLDERS), "split_digits": True}
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.tsv")
        rules.write_text(_normalization_rules())
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sentences),
                model_writer=model,
                model_type="bpe",
                vocab_size=vocabulary_size,
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_tsv=str(rules),
                pad_id=OUR_IDS.padding,
                unk_id=OUR_IDS.unknown,
                bos_id=OUR_IDS.start,
                eos_id=OUR_IDS.end,
                minloglevel=2,
                **(copying if placeholders else {}),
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
    for index in reversed(range(len(proto.pieces))):
        if _PHRASE.search(proto.pieces[index].piece):
            del proto.pieces[index]
    return proto.SerializeToString()


@functools.cache
def _normalization_rules() -> str:
    """Returns the normalisation that a tokenizer carries, as SentencePiece's hexadecimal table.

    SentencePiece's built-in rules are all NFKC, under which a translator could never write "m²",
    "…" or Chinese punctuation. These rules just compose accents (NFC) and tidy what is invisible.
    """
    rules, is_kept = {}, re.compile(f"[{KEPT_FORMATTING}]").match
    for character in map(chr, range(1, _LAST_COMPOSED)):
        if character.isspace():
            rules[character] = " "
        elif unicodedata.category(character) in ("Cc", "Cf") and not is_kept(character):
            rules[character] = ""
        elif (decomposed := unicodedata.normalize("NFD", character)) != character:
            composed = unicodedata.normalize("NFC", character)
            rules[decomposed] = rules[character] = composed
    return "".join(f"{_hex(old)}\t{_hex(new)}\n" for old, new in rules.items() if old != new)


def _hex(text: str) -> str:
    return " ".join(f"{ord(character):X}" for character in text)
