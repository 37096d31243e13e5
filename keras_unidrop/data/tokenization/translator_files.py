"""What a pretrained translator's files say about its subwords, and about its input's start."""

import base64
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_unidrop.data.tokenization.foreign_pieces import as_sentencepiece, pieces_of
from keras_unidrop.dropout.vocabulary import ids_by_subword
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import Prompt, SpecialIds
from keras_unidrop.utils import hub
from keras_unidrop.utils.files import PathLike

_MODEL_FILES = "source.spm", "spiece.model", "sentencepiece.bpe.model"
_FAIRSEQ_START = ["<s>", "<pad>", "</s>", "<unk>"]  # In place of SentencePiece's first three.
# A language's token, by `model_type`. The second form for M2M100 is NLLB's.
_LANGUAGE_TOKENS = {
    "marian": r">>(\S+)<<",
    "mbart": r"([a-z]{2}_[A-Z]{2})",
    "m2m_100": r"__([a-z]+)__|([a-z]{3}_[A-Z][a-z]{3})",
}
_LANGUAGES_OF_FIRST_MBART = 25
# The classes of `transformers` whose files hold all that they do.
_CLASSES = re.compile(
    r"(Marian|M?T5|Bart|Roberta|MBart|MBart50|M2M100|Nllb|PreTrained)Tokenizer(Fast)?"
    r"|TokenizersBackend"
)
_SENTINEL = re.compile(r"▁?<extra_id_\d+>")  # T5's marks for gaps in its pretraining.


class Wishes(NamedTuple):
    """What the user says about the direction. `None` leaves it to the model's files."""

    source_prefix: str | None = None
    source_language: str | None = None
    target_language: str | None = None


class TranslatorFiles:
    """Reads them.

    Attributes:
        pieces: Each id's subword. An id that has none gets a made-up one.
        silent: The ids that stand for no text.
        splitting: What splits text: SentencePiece models, or a `tokenizer.json` as "library".
    """

    def __init__(self, source: PathLike) -> None:
        self._source = source
        self._settings = hub.generation_settings(source)
        self._own = hub.read_settings(source, "tokenizer_config.json")
        self._spec = hub.read_settings(source, "tokenizer.json")
        self._family = self._settings.get("model_type", "")
        self._pattern = re.compile(_LANGUAGE_TOKENS.get(self._family, "(?!)"))
        models = (path for name in _MODEL_FILES if (path := hub.find_file(source, name)))
        self._model = next((path.read_bytes() for path in models), None)
        if not (self._model or self._spec):
            raise InputError(f"{source} has neither a SentencePiece model nor a tokenizer.json.")
        name = self._own.get("tokenizer_class") or self._settings.get("tokenizer_class")
        if name and not _CLASSES.fullmatch(name):
            raise InputError(f"{source} has the tokenizer_class {name}, which is not supported.")
        if self._own.get("separate_vocabs"):
            raise InputError(
                f"{source} has a vocabulary for each language, which is not supported."
            )
        ids, added = self._vocabulary()
        size = self._settings.get("vocab_size", 0)
        if any(index >= size for piece, index in ids.items() if not added.get(piece)):
            raise InputError(f"{source}'s tokenizer has more than the model's {size} subwords.")
        named = {index: piece for piece, index in ids.items() if index < size}
        self.pieces = [named.get(index, f"<no subword {index}>") for index in range(size)]
        self._ids = {piece: index for index, piece in named.items()}
        found = (self._pattern.fullmatch(piece) for piece in self._ids)
        self._languages = {each[each.lastindex or 0]: self._ids[each[0]] for each in found if each}
        if self._family in ("mbart", "m2m_100") and not self._languages:
            raise InputError(f"{source} lacks a special_tokens_map.json that lists its languages.")
        special = {
            *_FAIRSEQ_START,
            *filter(_SENTINEL.fullmatch, self._ids),
            *(piece for piece, is_special in added.items() if is_special),
        }
        speaking = {i for piece, i in self._ids.items() if piece not in special}
        self.silent = sorted({*range(size)} - speaking | {*self._languages.values()})
        self.splitting = self._splitting([piece for piece in added if not added[piece]])

    def _vocabulary(self) -> tuple[dict[str, int], dict[str, bool]]:
        """Returns each subword's id, and for each added token whether it is a special one."""
        listed = [
            each["content"] if isinstance(each, dict) else each
            for file in (hub.read_settings(self._source, "special_tokens_map.json"), self._own)
            for key in ("additional_special_tokens", "extra_special_tokens")
            for each in file.get(key) or ()
        ]
        tokens = [*self._spec.get("added_tokens", ())]
        tokens += [
            {**token, "id": int(index)}
            for index, token in (self._own.get("added_tokens_decoder") or {}).items()
        ]
        later = hub.read_settings(self._source, "added_tokens.json")
        later |= {token["content"]: token["id"] for token in tokens}
        if self._spec:
            ids = ids_by_subword(self._spec)
        elif self._family == "marian" or any(piece[:2] == "__" for piece in [*listed, *later]):
            ids = hub.read_json(self._needed("vocab.json"))
        else:
            pieces = pieces_of(self._model or b"")
            pieces = pieces if "t5" in self._family else _FAIRSEQ_START + pieces[3:]
            ids = {piece: index for index, piece in enumerate(pieces)}
        ids |= later
        for piece in filter(self._pattern.fullmatch, listed):  # These follow all others, in order.
            if piece not in ids:
                ids[piece] = len(ids)
        added = dict.fromkeys(later, False) | {t["content"]: t.get("special") for t in tokens}
        languages = filter(self._pattern.fullmatch, added)
        return ids, added | dict.fromkeys([*listed, *languages, *_FAIRSEQ_START, "<mask>"], True)

    def _needed(self, name: str) -> Path:
        if path := hub.find_file(self._source, name):
            return path
        raise InputError(f"{self._source} lacks {name}, or it could not be fetched.")

    def _splitting(self, added: list[str]) -> dict[str, Any]:
        added_words = sorted({*added}.difference(pieces_of(self._model) if self._model else ()))
        model = None if added_words else self._model or as_sentencepiece(self._spec)
        if model is None and not self._spec:
            raise InputError(f"{self._source} adds {added_words[0]!r}, but has no tokenizer.json.")
        if model is None:
            return {"library": self._spec}
        target = self._needed("target.spm") if self._family == "marian" else None
        sides = {"source": model, **({"target": target.read_bytes()} if target else {})}
        return {side: base64.b64encode(each).decode() for side, each in sides.items()}

    def prompt(self, wishes: Wishes) -> tuple[SpecialIds, Prompt, str]:
        """Returns the special ids, the prompt, and the text that follows its `source` ids."""
        padding, start, end = hub.special_ids(self._source)
        if "<unk>" not in self._ids:
            raise InputError(
                f"{self._source} has a tokenizer with no <unk>, which is not supported."
            )
        forced, prefix = self._settings.get("forced_bos_token_id"), wishes.source_prefix
        first = self._first_ids()
        is_last = False
        if self._family == "marian" and self._languages:
            self._refuse(wishes, "source_language")
            code = wishes.target_language
            if found := re.match(_LANGUAGE_TOKENS["marian"], prefix or ""):
                self._refuse(wishes, "target_language")
                code, prefix = found[1], (prefix or "")[found.end() :]
            only = min(self._languages) if len(self._languages) == 1 else None
            first = [self._language("target_language", code or only)]
        elif self._languages:
            # Saving a tokenizer writes a source language even where nobody chose one.
            stored = self._own if self._own.get("tgt_lang") else {}
            starts = [code for code, i in self._languages.items() if i in (forced, start)]
            target = wishes.target_language or next(iter(starts), stored.get("tgt_lang"))
            first = [
                self._language("source_language", wishes.source_language or stored.get("src_lang"))
            ]
            forced = self._language("target_language", target)
            is_last = bool(self._own.get("legacy_behaviour"))
            if str(self._own.get("tokenizer_class")).startswith("MBartTok") or (
                self._family == "mbart" and len(self._languages) == _LANGUAGES_OF_FIRST_MBART
            ):
                start, forced, is_last = forced, None, True
        else:
            prefix = self._task_prefix(wishes)
        special = SpecialIds(padding, start, end, self._ids["<unk>"])
        return (
            special,
            Prompt(tuple(first), forced, is_last, self._banned(special, forced)),
            prefix or "",
        )

    def _first_ids(self) -> list[int]:
        """Returns what a `tokenizer.json` puts before a text, as BART's does."""
        processor = self._spec.get("post_processor") or {}
        for step in processor.get("processors", [processor]):
            if "cls" in step:
                return [step["cls"][1]]
            if "single" in step:
                before = itertools.takewhile(lambda part: "SpecialToken" in part, step["single"])
                return [self._ids[part["SpecialToken"]["id"]] for part in before]
        return []

    def _banned(self, special: SpecialIds, forced: int | None) -> tuple[int, ...]:
        words = self._settings.get("bad_words_ids", [])
        if any(len(word) != 1 for word in words):
            raise InputError(
                f"{self._source} bans sequences of several ids, which is not supported."
            )
        banned = {*self.silent, *(i for (i,) in words), *self._settings.get("suppress_tokens", ())}
        if self._family == "bart" and forced is None:  # It then writes its first id itself.
            banned -= {*self._first_ids()}
        return tuple(sorted(banned - {special.end}))

    def _language(self, name: str, code: str | None) -> int:
        """Takes a code as the model spells it, or its part before the "_" if that is enough."""
        codes = [c for c in self._languages if c == code]
        codes = codes or [c for c in self._languages if c.partition("_")[0] == code]
        if len(codes) != 1:
            given = f"has no one language {code!r}" if code else "knows several languages"
            raise InputError(
                f"{self._source} {given}. Set {_both_names(name)} to one of: "
                f"{', '.join(codes or self._languages)}."
            )
        return self._languages[codes[0]]

    def _task_prefix(self, wishes: Wishes) -> str:
        """T5 is told its task in words, which its config lists for each pair of languages."""
        tasks: Mapping[str, Any] = self._settings.get("task_specific_params", {})
        known = {
            found.groups(): task["prefix"]
            for name, task in tasks.items()
            if (found := re.fullmatch(r"translation_(\w+)_to_(\w+)", name)) and "prefix" in task
        }
        if wishes.source_prefix is not None or not known:
            self._refuse(wishes, "source_language", "target_language")
            return (
                self._settings.get("prefix", "")
                if wishes.source_prefix is None
                else wishes.source_prefix
            )
        fitting = [
            prefix
            for (source, target), prefix in known.items()
            if wishes.source_language in (None, source) and wishes.target_language in (None, target)
        ]
        if len(fitting) != 1:
            raise InputError(
                f"{self._source} must be told its task. Set {_both_names('source_prefix')} to one "
                f'of {", ".join(map(repr, known.values()))}, to your own, or to "" for none.'
            )
        return fitting[0]

    def _refuse(self, wishes: Wishes, *names: str) -> None:
        for name in names:
            if getattr(wishes, name) is not None:
                beside = " beside that prefix" if wishes.source_prefix is not None else ""
                raise InputError(f"{self._source} takes no {_both_names(name)}{beside}.")


def _both_names(name: str) -> str:
    return f"`{name}` (--{name.replace('_', '-')})"
