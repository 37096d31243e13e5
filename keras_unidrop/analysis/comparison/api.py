"""`compare`."""

import functools
import gc
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras

from keras_unidrop.analysis.comparison.report import NOTHING, Comparison, Variant
from keras_unidrop.analysis.comparison.runs import Store, Training, identity
from keras_unidrop.analysis.studies import VARIANTS, check_seeds, check_studies, named_rates
from keras_unidrop.dropout.rates import GROUPS, UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.patching.api import apply, own_dropout_rates, remove
from keras_unidrop.recipe.rates import FEATURES_ONLY, PAPER_IN_MODEL
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike, write_atomically

_RATES = {
    "Feature dropout": FEATURES_ONLY,
    "Feature dropout, FD-4 at 0.5": FEATURES_ONLY.replace(output=0.5),
    "Feature dropout 0.2, residual 0.3": FEATURES_ONLY.replace(feature=0.2, residual=0.3),
    "Feature and data dropout, residual 0.1": PAPER_IN_MODEL.without("structure").replace(
        residual=0.1
    ),
    "The paper's rates": PAPER_IN_MODEL,
}
_OUR_FINALISTS = 2


def compare(
    build: Callable[[], keras.Model],
    train: Any,
    *,
    validation_data: Any,
    epochs: int,
    seeds: Iterable[int] = (1, 2, 3),
    monitor: str = "val_loss",
    mode: str | None = None,
    patience: int | None = None,
    rates: Mapping[str, UniDropConfig] | None = None,
    studies: str | Iterable[str] = (),
    folder: PathLike | None = None,
    apply_arguments: Mapping[str, Any] | None = None,
    **fit_arguments: Any,
) -> Comparison:
    """Trains a model as it is, with its own dropout tuned, and with some sets of our rates.

    All run with the first seed. The other seeds go to the model as it is, the best rate of its own
    dropout and our best two. It sets the global random seeds, as `keras.utils.set_random_seed`.

    Args:
        build: Returns a new, compiled model, on any backend.
        train: What `fit` takes as `x`, or a tuple `(x, y)` or `(x, y, sample_weight)`.
        validation_data: As for `fit`.
        epochs: The most that a run trains for.
        seeds: Runs with the same seed start from the same weights.
        monitor: The validation figure to compare. A run scores that of its best epoch.
        mode: `"min"` or `"max"`, whichever is better. Only `val_loss` needs none.
        patience: A run stops after so many epochs without a better score. By default a quarter
            of `epochs`, and at least 3.
        rates: The sets of our rates to try, by a label for each.
        studies: Of `ablate`'s studies, `"add"`, `"remove"` or `"features"`, around the paper's
            rates. Their variants run with every seed.
        folder: Keeps the finished runs, so that the same call resumes, and gets `report.html`.
        apply_arguments: For `apply`, such as `sample` or `tokenizer`.
        **fit_arguments: For `fit`, such as `batch_size`.

    Example:

    ```python
    def build():
        ids = keras.Input((4,), dtype="int32")
        x = keras.layers.Embedding(20, 8)(ids)
        x = x + keras.layers.MultiHeadAttention(2, 4)(x, x)
        model = keras.Model(ids, keras.layers.Dense(1)(x))
        model.compile("sgd", "mse", run_eagerly=True)
        return model


    data = keras.ops.ones((2, 4), "int32"), keras.ops.ones((2, 4, 1))
    rates = {"FD-3": ud.UniDropConfig.off().replace(qkv=0.1)}
    report = ud.compare(build, data, validation_data=data, epochs=1, seeds=[1], rates=rates)
    model = ud.apply(build(), report.best)
    ```
    """
    epochs = checks.check_integer("epochs", epochs)
    seeds = check_seeds(seeds)
    studied = _studied(check_studies(studies, VARIANTS))
    if not monitor.startswith("val_"):
        raise InputError(f"`monitor` must be a validation figure, val_…. Received: {monitor!r}")
    mode = "min" if mode is None and monitor == "val_loss" else mode
    sign = 1 if checks.check_choice("mode", mode, ("min", "max")) == "max" else -1
    patience = (
        max(3, epochs // 4) if patience is None else checks.check_integer("patience", patience)
    )
    if isinstance(train, Iterator) or isinstance(validation_data, Iterator):
        raise InputError("Each run reads the data anew, so pass arrays or a dataset, no generator.")
    parts = train if isinstance(train, tuple) else (train,)
    data = dict(zip(("x", "y", "sample_weight"), parts, strict=False))
    fit = {"verbose": 0, **fit_arguments, **data}
    fit |= {"validation_data": validation_data, "epochs": epochs}
    training = Training(build, fit, apply_arguments or {}, monitor, sign, patience)

    model = training.new_model(seeds[0])
    own_rates = own_dropout_rates(model, training.apply.get("sample"))
    asked = {label: as_config(each) for label, each in (_RATES if rates is None else rates).items()}
    asked = {label: each for label, each in asked.items() if each not in studied.values()}
    ours = _our_variants(model, asked | studied, training.apply)
    store = Store(folder, {} if folder is None else identity(training, model, own_rates))
    del model
    run = functools.partial(_run, training, store)
    plain = run(Variant("As it is", None, False), seeds[0])
    own = _tune_own_dropout(plain, own_rates, lambda variant: run(variant, seeds[0]), sign)
    for variant in ours:
        run(variant, seeds[0])

    def best(variants: list[Variant], count: int) -> list[Variant]:
        return sorted(variants, key=lambda variant: -sign * variant.scores[0])[:count]

    finalists = best(ours, _OUR_FINALISTS)
    finalists += [each for each in ours if each.label in studied and each not in finalists]
    for seed in seeds[1:]:
        for variant in (plain, *best(own, 1), *finalists):
            run(variant, seed)
    report = Comparison([plain, *own, *ours], monitor, sign)
    if folder is not None:
        write_atomically(Path(folder) / "report.html", report.html())
    return report


def _studied(studies: list[str]) -> dict[str, UniDropConfig]:
    """Returns the rates that the studies compare, by their labels."""
    named = named_rates(PAPER_IN_MODEL, PAPER_IN_MODEL.without(*GROUPS))
    variants = {label: named[name] for each in studies for label, name in VARIANTS[each].items()}
    return {"UniDrop": PAPER_IN_MODEL, **variants} if studies else {}


def _our_variants(
    model: keras.Model, rates: Mapping[str, UniDropConfig], arguments: Mapping[str, Any]
) -> list[Variant]:
    """Returns what to train. Rates that `apply` refuses fail here, before any training."""
    ours = [Variant(label, each.get_config(), True) for label, each in rates.items()]
    for variant in ours:
        remove(apply(model, variant.rates, **arguments))
    return ours


def _tune_own_dropout(
    plain: Variant, own_rates: set[float], run: Callable[[Variant], Variant], sign: int
) -> list[Variant]:
    """Tries rates from 0.1 to 0.9, outwards from the model's own, until the best is between two."""
    if not own_rates:
        return []
    by_tenths: dict[int, Variant] = {}
    best = min(max(round(10 * statistics.mean(own_rates)), 1), 9)
    while untried := [t for t in (best, best + 1, best - 1) if 0 < t < 10 and t not in by_tenths]:
        rate = untried[0] / 10
        variant = Variant(f"Its own dropout at {rate:g}", {**NOTHING, "own_dropout": rate}, False)
        by_tenths[untried[0]] = plain if own_rates == {rate} else run(variant)
        best = max(by_tenths, key=lambda tenths: sign * by_tenths[tenths].scores[0])
    return [by_tenths[tenths] for tenths in sorted(by_tenths) if by_tenths[tenths] is not plain]


def _run(training: Training, store: Store, variant: Variant, seed: int) -> Variant:
    history = store.get(variant.rates, seed, training.run)
    variant.histories.append(history)
    variant.scores.append(score := training.score(history))
    gc.collect()  # A model and its traced steps refer to each other.
    if keras.config.is_interactive_logging_enabled():
        epochs = len(history[training.monitor])
        print(f"{variant.label}, seed {seed}: {training.monitor} {score:.4f} in {epochs} epochs")
    return variant
