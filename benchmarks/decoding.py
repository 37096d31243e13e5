"""Beam search through our SavedModel and OpenNMT-tf's, with the same trained weights in both."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from benchmarks.corpus import write_subwords, write_vocabulary
from benchmarks.rounds import Result, interleave, ratio, spread
from benchmarks.training import OURS
from keras_unidrop.inference.loading import load_trainable_translator
from keras_unidrop.tokens import OUR_IDS

SHIPPED = Path(__file__).parents[1] / "saved_models" / "de_en"
_PEER = "OpenNMT-tf"


def measure(model: Path, corpus: Path, work: Path, rounds: int) -> Result:
    """Translates Multi30k's test split at beam 5: all of it at once, and a sentence at a time."""
    job = _prepare(model, corpus, work / "decoding")
    entries = {
        f"{name}{suffix}": (system, f"{system}_decoding", {**job, "one_by_one": bool(suffix)})
        for suffix in ("", ", batch 1")
        for name, system in ((OURS, "ours"), (_PEER, "opennmt"))
    }
    results = interleave(entries, work, rounds, seconds=0)
    outputs = [results[name].pop("outputs") for name in entries]
    return {
        "unit": "sentences a second",
        "systems": {name: results[name] for name in (OURS, _PEER)},
        "ours_over_peer": ratio(results[OURS], results[_PEER]),
        "latency_ms": {
            name: spread([1000 / rate for rate in results[f"{name}, batch 1"]["rates"]])
            for name in (OURS, _PEER)
        },
        "latency_over_peer": ratio(results[f"{_PEER}, batch 1"], results[f"{OURS}, batch 1"]),
        "mean_output_words": [np.mean([len(t.split()) for t in texts]) for texts in outputs[:2]],
        "same_translations": np.mean([a == b for a, b in zip(*outputs[:2], strict=True)]),
    }


def _prepare(model: Path, corpus: Path, folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    translator = load_trainable_translator(model)
    export = model / "1" if model == SHIPPED else translator.export(folder / "ours", beam_size=5)
    write_vocabulary(folder / "vocabulary.txt", translator.tokenizer)
    write_subwords(corpus / "test.de", folder / "subwords.de", translator.tokenizer)
    np.savez(folder / "weights.npz", *_weights_for_opennmt(translator.model))
    config = translator.model.get_config()
    return {**config, "export": str(export), "folder": str(folder), "corpus": str(corpus)}


def _weights_for_opennmt(model: keras.Model) -> Iterator[np.ndarray]:
    """Yields them in the order in which `systems/opennmt_decoding.py` assigns them."""
    table = model.get_layer("embedding").embeddings.numpy()
    padding, start, end, unknown = OUR_IDS
    yield table[[padding, start, *range(end, len(table)), unknown]]
    positions = model.get_layer("source_positions")(np.zeros((1, 256, table.shape[1]), "float32"))
    for stack in ("encoder", "decoder"):
        yield np.pad(positions[0], [(1, 0), (0, 0)])  # It counts positions from 1.
        parts = []
        for index in range(model.get_config()[f"num_{stack}_layers"]):
            block = model.get_layer(f"{stack}_{index}").layer
            for kind in ("self", "cross") if stack == "decoder" else ("self",):
                attention = getattr(block, f"{kind}_attention")
                names = ("query", "key", "value", "output")
                parts += [getattr(attention, f"{name}_dense") for name in names]
                parts.append(getattr(block, f"{kind}_residual").norm)
            feed = block.feed_forward
            parts += [feed.inner_dense, feed.output_dense, block.feed_residual.norm]
        parts += [layer for layer in model.layers if layer.name == f"{stack}_norm"]
        yield from (weight for part in parts for weight in part.get_weights())
