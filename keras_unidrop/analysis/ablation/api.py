"""The function that runs an ablation and writes its report."""

import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from keras_unidrop.analysis.ablation import report, scheduling, worker
from keras_unidrop.analysis.ablation.catalogue import Catalogue, request
from keras_unidrop.analysis.ablation.folder import (
    AblationFolder,
    Summary,
    Trial,
    started_header,
    summarise,
)
from keras_unidrop.analysis.ablation.scheduling import Schedule
from keras_unidrop.errors import InputError
from keras_unidrop.recipe.stages import has_pool
from keras_unidrop.recipe.values import Request, Settings
from keras_unidrop.runs.tasks import TASKS
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.settings.parse import SettingsSource, flatten, named_keys, parse
from keras_unidrop.storage.run_folder import locked
from keras_unidrop.training.devices import count_workers
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike, write_atomically
from keras_unidrop.utils.machine import usable_cores
from keras_unidrop.utils.setting import FILES

logger = logging.getLogger(__name__)

REPORT = "report.html"


def ablate(
    out: PathLike,
    *settings: SettingsSource,
    studies: Iterable[str] | None = None,
    sweeps: Mapping[str, Iterable[float] | None] | None = None,
    residuals: Iterable[float] | None = None,
    seeds: Iterable[int] = (1, 2, 3),
    test: PathLike | tuple[PathLike | Sequence[PathLike], ...] | None = None,
    task: str | None = None,
    jobs: int | None = None,
) -> Summary:
    """Trains variants of one run that differ only in their dropout, and compares them.

    It writes `report.html`, `results.json` and `best.yaml` after each run. Called again, it
    resumes, and further studies reuse the folder's runs.

    Args:
        out: The ablation's folder.
        *settings: As for `ud.runs.train` or `train_classifier`, with a budget of steps or epochs.
            Their rates are what the studies call UniDrop: by default the paper's, and only with
            unlabelled or monolingual text those of "auto".
        studies: Any of `"compare"`, `"tuned"`, `"add"`, `"remove"`, `"features"`, `"structure"`,
            `"consistency"` and `"noise"`. By default the first, unless there are sweeps.
        sweeps: Rates, their groups, or settings such as `weight_decay`,
            each with the values to try, or `None` for the usual ones.
        residuals: The residual dropout rates that the study `"tuned"` chooses from.
        seeds: Each variant runs once with each.
        test: A labelled file; or a source and a target file, or one file of pairs. In a tuple,
            each may be a list of files. It never decides anything. Without it, the validation
            data is scored.
        task: `"translation"` or `"classification"`, if the settings fit both.
        jobs: How many runs to train at once. By default one a core, as far as the memory goes,
            and one alone on a GPU.

    Returns:
        What `results.json` holds.
    """
    if studies is None:
        studies = [] if sweeps else ["compare"]
    requests = request(studies, sweeps or {}, residuals, seeds)
    if jobs is not None:
        checks.check_integer("jobs", jobs)
    kind = _kind(task, settings)
    settings = ({"unidrop": "auto" if has_pool(parse(kind, *settings)) else "on"}, *settings)
    if kind == "classifier" and "adversarial" in (sweeps or ()):  # All runs get the same batches.
        settings = ({"data.pack": False}, *settings)
    tests = _test_files(kind, test)
    _check_budget(parse(kind, *settings))
    if count_workers() > 1:
        raise InputError("An ablation runs on one host, and TF_CONFIG names a cluster. Unset it.")
    with tempfile.TemporaryFile() as log:
        call = scheduling.Call(
            worker.survey,
            (kind, settings, tests, started_header(Path(out))),
            usable_cores(),
            log,
        )
        survey = call.answer()
    for level, note in survey["notes"]:
        logger.log(level, "%s", note)
    base, description = survey["settings"], survey["description"]
    Catalogue.of(description).studies(requests)  # Raises before anything is written.

    def job(trial: Trial, folder: Path) -> tuple[Callable, tuple]:
        own = _variant(base, trial.arm.settings())
        return worker.run, (kind, folder, {**own.nested(), "seed": trial.seed}, tests, description)

    with locked(Path(out), is_run=False):
        folder = AblationFolder.take(Path(out), description, requests)
        fitting = min(len(usable_cores()), survey["cost"].most_at_once)
        schedule = Schedule(folder, folder.studies(requests), jobs or fitting)
        logger.info("%s", schedule.forecast(survey["cost"]))
        summaries = [_publish(folder, base)]
        schedule.run(job, lambda: summaries.append(_publish(folder, base)))
    return summaries[-1]


def _kind(task: str | None, sources: tuple[SettingsSource, ...]) -> str:
    """Returns the kind of the named task, or else of the one that knows most of the settings."""
    if task is not None:
        kinds = {each.name: kind for kind, each in TASKS.items()}
        return kinds[checks.check_choice("task", task, kinds)]
    named = {key for source in sources for key in named_keys(source)}
    usual = "classifier" if "pretrained" in named else "translator"
    return max(TASKS, key=lambda kind: (len(named & KEYS[kind].keys()), kind == usual))


def _test_files(kind: str, test: Any) -> tuple[Any, ...]:
    """Returns the source and the target, or the one part. Each is a file or a list of files."""
    parts = () if test is None else tuple(test) if isinstance(test, tuple | list) else (test,)
    most = TASKS[kind].most_test_files
    if len(parts) > most or None in parts:
        takes = "a source and a target file, or one" if most == 2 else "one"
        raise InputError(f"A {kind}'s `test` is {takes} file. Received: test={test!r}")
    return tuple(FILES.check("test", part) for part in parts)


def _check_budget(settings: Request) -> None:
    options = settings.section("training")
    if options["minutes"] or options["patience"] or not (options["steps"] or options["epochs"]):
        raise InputError(
            "All runs of an ablation must get the same number of updates: give --steps or "
            "--epochs, and neither --minutes nor --patience."
        )
    if settings.kind == "translator" and has_pool(settings) and options["epochs"]:
        raise InputError("With monolingual text, each run has other pairs. Give --steps.")


def _variant(base: Settings, arm: Mapping[str, Any]) -> Settings:
    """Returns the settings with an arm's rates and training options."""
    options = {name: value for name, value in arm.items() if name in base.section("training")}
    changes = flatten({"unidrop": arm["unidrop"], "training": options})
    return Settings(base.kind, {**base.values, **changes})


def _publish(folder: AblationFolder, base: Settings) -> Summary:
    summary, best_yaml = summarise(folder), ""
    if best := summary["best"]:
        settings = _variant(base, best)
        best_yaml = yaml.safe_dump(_without_nones(settings).nested(), sort_keys=False)
        write_atomically(folder.path / "best.yaml", best_yaml)
    write_atomically(folder.path / "results.json", json.dumps(summary, indent=1) + "\n")
    title = os.fsencode(folder.path.resolve().name).decode(errors="replace")
    write_atomically(folder.path / REPORT, report.page(summary, title, best_yaml))
    return summary


def _without_nones(settings: Settings) -> Settings:
    """Leaves out what is unset anyway."""
    needed = ("training.checkpoint_minutes", "training.clip_norm")
    kept = {k: v for k, v in settings.values.items() if v is not None or k in needed}
    return Settings(settings.kind, kept)
