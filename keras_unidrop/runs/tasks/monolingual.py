"""Translation that also learns from text in one language: back-translation and self-training."""

import dataclasses
import functools
import itertools
import json
import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop.data.holdout import fingerprints, source_fingerprints, text_key
from keras_unidrop.data.pair_chunks import Chunk, chunks_of, from_chunks
from keras_unidrop.data.pool import sample_pool
from keras_unidrop.inference.translator import Translator
from keras_unidrop.recipe import budget, stages
from keras_unidrop.recipe.translator import translator_recipe
from keras_unidrop.recipe.values import Earlier, Request
from keras_unidrop.runs.tasks.base import (
    EarlierStages,
    Stage,
    Validate,
    pool_digests,
    shared_weights,
)
from keras_unidrop.runs.tasks.sources import monolingual_texts
from keras_unidrop.runs.tasks.translation import TranslationTask
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.utils.files import read_header, write_atomically

logger = logging.getLogger(__name__)

_TRANSLATIONS_VERSION = 1
_LINES_IN_A_FILE = 2000
_DIRECTIONS = {"target": "backward", "source": "forward"}  # By the side that the model reads.
# These describe the forward direction, and so a model for the other one chooses its own.
_ONE_DIRECTION: tuple[str, ...] = (
    *("start_from", "pretrained", "source_prefix", "source_language", "target_language"),
    *(f"data.{name}" for name in ("source_numbers", "target_numbers", "split_sentences")),
    "training.bleu_tokenize",
)
_OF_A_TRAINED_MODEL = (
    *("preset", "model.", "data.vocabulary_size", "data.copy"),
    *(f"training.{name}" for name in ("peak_rate", "batch_tokens", "weight_decay", "clip_norm")),
    "training.lora",
)


class MonolingualTask(TranslationTask):
    """Has models of the real pairs translate the monolingual text, and trains on all pairs."""

    def __init__(self, request: Request, speed: float, earlier: Earlier) -> None:
        super().__init__(stages.earlier_request(request), speed, Earlier())
        self._request, self._speed, self._real = request, speed, self._pairs
        self._forward: Translator | None = None
        self._first_weights: list[np.ndarray] = []
        sides = [side for side in _DIRECTIONS if request[f"data.monolingual_{side}"]]
        facts, share = self._facts, stages.labelled_share(request)
        tokens = budget.count_tokens(facts.pairs, facts.text_bytes) / facts.pairs
        readable = stages.examples_in_budget(self.recipe, request.budget, tokens, speed)
        most = request["data.pool_size"] or earlier.chosen.get("data.pool_size")
        most = most or stages.most_monolingual(facts.pairs, readable)
        self._pools = {side: self._sample(side, math.ceil(most / len(sides))) for side in sides}

        mix = stages.mix_of(facts.pairs, sum(map(len, self._pools.values())), share)
        growth = mix.size / facts.pairs
        self._earlier_budgets, self._translating_minutes, own = stages.translator_budgets(
            request, sides, growth
        )
        noise = stages.translator_noise(self._start.is_pretrained)
        last_request = stages.last_request(request, own, noise)
        facts = facts._replace(pairs=mix.size, text_bytes=facts.text_bytes * growth)
        last = translator_recipe(last_request, facts, speed, self._start.origin)
        self.recipe = stages.whole_recipe(last, request, most).continuing(earlier)
        self._digests = super().input_digests()  # Those of the real pairs.

    def _sample(self, side: str, most: int) -> list[tuple[str, ...]]:
        both = self._real, self._valid_pairs
        found = [source_fingerprints(p if side == "source" else _swapped(p)) for p in both]
        known = set(np.concatenate(found).tolist())
        texts = monolingual_texts(self._request.section("data"), side)
        return sample_pool(texts, most, f"monolingual_{side}", known)

    def input_digests(self) -> dict[str, str | None]:
        sides = {"side of its monolingual text": " and ".join(self._pools)}
        return self._digests | pool_digests([*self._pools.values()], self.recipe) | sides

    def leave_out_of_pool(self, rows: list[tuple]) -> None:
        for side, pool in self._pools.items():
            keys = {text_key(pair[side == "target"]) for pair in rows}
            pool[:] = [texts for texts in pool if text_key(texts[0]) not in keys]

    def run_earlier_stages(self, runner: EarlierStages, tokenizer: Any) -> None:
        made: list[tuple[str, str]] = []
        count = len(self._pools) + 1
        for number, (side, pool) in enumerate(self._pools.items(), 1):
            name, lines = _DIRECTIONS[side], [text for (text,) in pool]
            logger.info("Stage %d of %d: a %s model, on the real pairs.", number, count, name)
            own = tokenizer if side == "source" else None
            model = runner.train(name, self._earlier_task(side), own)
            if side == "source":
                self._forward, self._first_weights = model, shared_weights(runner, model)
            arguments = model, lines, runner.folder / name, self._translating_minutes
            translations = json.loads(runner.chiefs(functools.partial(_translate, *arguments)))
            sides = (lines, translations) if side == "source" else (translations, lines)
            made += zip(*sides, strict=False)
        self._mix_in(made, count)

    def _earlier_task(self, side: str) -> TranslationTask:
        request = stages.earlier_request(self._request, self._earlier_budgets[side])
        split = self._real, self._valid_pairs
        if side == "target":
            request = _for_backward_model(request)
            split = _swapped(self._real), _swapped(self._valid_pairs)
        return TranslationTask(request, self._speed, Earlier(), split)

    def _mix_in(self, made: list[tuple[str, str]], stage: int) -> None:
        # A made-up source may happen to be one of the validation data's.
        held_out = source_fingerprints(self._valid_pairs)
        leaks = np.isin(fingerprints(text_key(source) for source, _ in made), held_out)
        kept = [*itertools.compress(made, ~leaks)]
        chunk = [s.encode() for s, _ in kept], [t.encode() for _, t in kept]
        mix = stages.mix_of(self._facts.pairs, len(kept), self.recipe["training.labelled_share"])

        def read() -> Iterator[Chunk]:
            # Spread among the real pairs, so that any stretch of the corpus is a fair sample.
            real = itertools.chain(*(chunks_of(self._real, 256) for _ in range(mix.repeats)))
            parts = mix.repeats * math.ceil(mix.labelled / 256)
            for index, each in enumerate(real):
                yield each[0] + chunk[0][index::parts], each[1] + chunk[1][index::parts]

        self._pairs = from_chunks(read, mix.size)
        logger.info(
            "Stage %d of %d: the final model. A pass has %s translated pairs, and the real ones %d "
            "time(s), which makes them %.0f%% of it.",
            *(stage, stage, f"{mix.pool:,}", mix.repeats, 100 * (1 - mix.pool / mix.size)),
        )

    def start_model(self, model: Any, batches: tf.data.Dataset) -> None:
        if self._first_weights:
            model.set_weights(self._first_weights)

    def later_stages(self, trained: Stage, validate: Validate) -> Iterator[Stage]:
        if self._forward is None:
            return
        first = self.predictor(self._forward.model, self._forward.tokenizer)
        if better := self._first_if_clearly_better(first, trained, validate):
            yield better


def _for_backward_model(request: Request) -> Request:
    """Takes back the settings that hold only for the forward direction."""
    taken_back = _ONE_DIRECTION
    if request["start_from"] or request["pretrained"]:
        logger.warning("The backward model starts from scratch, as the given one goes forwards.")
        taken_back += _OF_A_TRAINED_MODEL
    keys = KEYS[request.kind]
    defaults = {key: keys[key].default for key in keys if key.startswith(taken_back)}
    values = {**request.values, **defaults}
    return dataclasses.replace(request, values=values, named=request.named.difference(defaults))


def _swapped(pairs: tf.data.Dataset) -> tf.data.Dataset:
    return from_chunks(lambda: ((targets, sources) for sources, targets in chunks_of(pairs, 4096)))


def _translate(model: Translator, lines: list[str], folder: Path, minutes: float) -> bytes:
    """Returns as JSON the translations of as many lines as the minutes allow. It resumes."""
    found: list[str] = []
    seconds = 0.0
    while len(found) < len(lines) and seconds < 60 * minutes:
        path = folder / "translations" / f"{len(found):08d}.json"
        if not path.exists():
            start = time.monotonic()
            done = model.translate(lines[len(found) : len(found) + _LINES_IN_A_FILE])
            content = {"seconds": time.monotonic() - start, "translations": done}
            write_atomically(path, json.dumps({"format_version": _TRANSLATIONS_VERSION, **content}))
            logger.info(
                "Translated %s of %s lines.", f"{len(found) + len(done):,}", f"{len(lines):,}"
            )
        stored = read_header(path, _TRANSLATIONS_VERSION)
        found += stored["translations"]
        seconds += stored["seconds"]
    if len(found) < len(lines):
        logger.warning(
            "The budget leaves no time to translate the other %d lines.", len(lines) - len(found)
        )
    return json.dumps(found).encode()
