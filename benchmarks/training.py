"""Training speed in real target tokens a second."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import BATCH_TOKENS, VOCABULARY_SIZE
from benchmarks.rounds import Result, interleave, ratio, spread
from keras_unidrop.recipe.presets import PRESETS
from keras_unidrop.utils.machine import has_bfloat16_units

OURS, PLAIN = "keras_unidrop", "keras_unidrop, UniDrop off"
# Each peer's environment, its script, and what that gets beyond the job.
_PEERS: dict[str, tuple[str, str, dict]] = {
    "OpenNMT-tf": ("opennmt", "opennmt_training", {}),
    "keras-hub": ("keras_hub", "keras_hub_training", {}),
    "keras-hub on JAX": ("keras_hub", "keras_hub_jax_training", {}),
    "PyTorch": ("pytorch", "pytorch_training", {}),
    "PyTorch, compiled": ("pytorch", "pytorch_training", {"compiled": True}),
}
_STEPS_IN_A_ROUND = 10


def job_for(preset: str, corpus: Path, bfloat16: bool) -> dict[str, Any]:
    """Returns what every system's script needs to build the same model."""
    return {
        "bfloat16": bfloat16,  # OpenNMT-tf has no such mode.
        "corpus": str(corpus),
        "preset": preset,
        "vocabulary_size": VOCABULARY_SIZE,
        "batch_tokens": BATCH_TOKENS,
        "dropout": PRESETS[preset].residual,
        **PRESETS[preset].architecture(),
    }


def measure(
    preset: str, corpus: Path, work: Path, rounds: int, seconds: float, bfloat16: bool
) -> Result:
    """Races our `fit`, with all of UniDrop on, against the peers."""
    job = job_for(preset, corpus, bfloat16)
    entries = {
        OURS: ("ours", "ours_training", job),
        **{name: (peer, script, job | more) for name, (peer, script, more) in _PEERS.items()},
    }
    systems = interleave(entries, work, rounds, seconds)
    fastest = max(_PEERS, key=lambda name: systems[name]["median"])
    return {
        "unit": "target tokens a second",
        "systems": systems,
        "fastest_peer": fastest,
        "ours_over_fastest_peer": ratio(systems[OURS], systems[fastest]),
    }


def measure_cost(corpus: Path, work: Path, rounds: int) -> Result:
    """Races `tiny` with UniDrop against itself without, a step at a time.

    Most steps drop no layer, so the median step would hide what the others save. A round is
    therefore the mean of several steps.
    """
    job = job_for("tiny", corpus, has_bfloat16_units())
    entries = {
        OURS: ("ours", "ours_training", job),
        PLAIN: ("ours", "ours_training", {**job, "plain": True}),
    }
    systems = interleave(entries, work, rounds * _STEPS_IN_A_ROUND, seconds=0)
    for result in systems.values():
        steps = np.reshape(result["rates"], (rounds, _STEPS_IN_A_ROUND))
        result["rates"] = (1 / np.mean(1 / steps, axis=1)).round(2).tolist()
        result |= spread(result["rates"])
    cost = ratio(systems[PLAIN], systems[OURS])
    return {"unit": "target tokens a second", "systems": systems, "step_time_on_over_off": cost}
