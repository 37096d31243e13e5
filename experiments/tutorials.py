"""Measures what `ud.apply(model, "auto")` gains on small versions of keras.io's examples.

KERAS_BACKEND=jax python -m experiments.tutorials DATA translation

`ud.compare` makes all runs, and so it resumes.
"""

import argparse
import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

import keras_unidrop as ud
from experiments import tutorial_data, tutorial_models
from keras_unidrop.patching.hooks import hooks_on
from keras_unidrop.recipe.rates import FEATURES_ONLY, PAPER_IN_MODEL, describe_rates

RESULTS = Path(__file__).parent / "tutorial_results"
SEEDS = 1, 2, 3


class Tutorial(NamedTuple):
    """A model, its data and its budget. `tried` are the rates that lost to those of "auto"."""

    title: str
    build: Callable[[], keras.Model]
    data: Callable[[Path], tutorial_data.Data]
    epochs: int
    patience: int
    monitor: str
    mode: str
    tried: list[ud.UniDropConfig]


_RESIDUAL_AND_DATA = PAPER_IN_MODEL.without("structure", "feature").replace(residual=0.2)

TUTORIALS = {
    "translation": Tutorial(
        "The translator, on 10,000 Tatoeba pairs (BLEU)",
        *(tutorial_models.translator, tutorial_data.tatoeba, 40, 6, "val_accuracy", "max"),
        tried=[_RESIDUAL_AND_DATA],
    ),
    "gpt": Tutorial(
        "The miniature GPT, on 20,000 sentences of IWSLT14 (perplexity)",
        *(tutorial_models.language_model, tutorial_data.iwslt_english, 20, 2, "val_loss", "min"),
        tried=[PAPER_IN_MODEL.without("structure"), FEATURES_ONLY.replace(output=0.3)],
    ),
    "vit": Tutorial(
        "The vision Transformer, on 5,000 images of Fashion-MNIST (accuracy)",
        *(tutorial_models.vision_transformer, tutorial_data.fashion_mnist, 50, 12),
        *("val_accuracy", "max"),
        tried=[
            PAPER_IN_MODEL,
            _RESIDUAL_AND_DATA,
            FEATURES_ONLY.replace(feature=0.2, residual=0.3),
        ],
    ),
}


class KeepBestWeights(keras.callbacks.Callback):
    """Stores each run's best weights, which are scored once the rates have been chosen."""

    def __init__(self, tutorial: Tutorial, work: Path) -> None:
        super().__init__()
        self._tutorial, self._work = tutorial, work

    def path(self, curve: list[float]) -> Path:
        """A run is known by its validation curve."""
        name = hashlib.sha256(np.array(curve, "float32").tobytes()).hexdigest()[:16]
        return self._work / f"{name}.npz"

    def on_train_begin(self, logs: Any = None) -> None:
        self._curve: list[float] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._curve.append(logs[self._tutorial.monitor])
        if self._curve[-1] == (max if self._tutorial.mode == "max" else min)(self._curve):
            self._weights = self.model.get_weights()

    def on_train_end(self, logs: Any = None) -> None:
        self._work.mkdir(parents=True, exist_ok=True)
        np.savez(self.path(self._curve), *self._weights)


def _auto_rates(tutorial: Tutorial, data: tutorial_data.Data) -> ud.UniDropConfig:
    model = ud.apply(tutorial.build(), "auto", examples=data.examples, epochs=tutorial.epochs)
    return hooks_on(model).owner.rates


def _measure(tutorial: Tutorial, data: tutorial_data.Data, work: Path) -> list[dict[str, Any]]:
    """Returns each variant's validation curves, and for those with all seeds the test scores."""
    keeper = KeepBestWeights(tutorial, work / "weights")
    options = {name: getattr(tutorial, name) for name in ("epochs", "patience", "monitor", "mode")}
    options |= {"folder": work / "comparison", "callbacks": [keeper], **data.fit}
    compare = functools.partial(ud.compare, tutorial.build, data.train, **options)
    others = compare(seeds=SEEDS[:1], rates={describe_rates(each): each for each in tutorial.tried})
    final = compare(seeds=SEEDS, rates={'"auto"': _auto_rates(tutorial, data)})
    print(final)
    model, rows = tutorial.build(), []
    for variant in (*final.variants, *(each for each in others.variants if each.is_ours)):
        curves, scores = [history[tutorial.monitor] for history in variant.histories], []
        for curve in curves if len(curves) == len(SEEDS) else ():
            model.set_weights([*np.load(keeper.path(curve)).values()])
            scores.append(round(data.score(model), 2))
        rounded = [np.round(curve, 4).tolist() for curve in curves]
        rows.append({"label": variant.label, "test": scores, "curves": rounded})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.tutorials", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the data sets' folders")
    parser.add_argument("name", choices=TUTORIALS)
    parser.add_argument("--work", type=Path, default=Path("build/tutorials"))
    arguments = parser.parse_args()
    tutorial = TUTORIALS[arguments.name]
    rows = _measure(tutorial, tutorial.data(arguments.data), arguments.work / arguments.name)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{arguments.name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))


if __name__ == "__main__":
    main()
