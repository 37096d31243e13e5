"""An ablation's results as means, spreads and tests: what `results.json` holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_unidrop.analysis.ablation.folder import FORMAT_VERSION, AblationFolder, Result, Trial
from keras_unidrop.analysis.ablation.studies import Arm, Study
from keras_unidrop.evaluation import significance
from keras_unidrop.evaluation.translation import bleu_signature

Summary = dict[str, Any]

_DESCRIPTION = ("task", "metric", "scored_on", "examples", "steps", "settings")


def summarise(folder: AblationFolder) -> Summary:
    """Covers the runs that have finished, and counts the others as `missing`."""
    studies = folder.studies()
    return {
        "format_version": FORMAT_VERSION,
        **{name: folder.header[name] for name in _DESCRIPTION},
        **_signature(folder.header),
        "missing": len(folder.missing(studies)),
        "best": _best(folder, studies),
        "studies": {study.name: _study(folder, study) for study in studies},
    }


def _signature(header: dict[str, Any]) -> dict[str, str]:
    """Returns BLEU's, for a translator."""
    tokenize = header["settings"].get("training.bleu_tokenize")
    return {"signature": bleu_signature(tokenize)} if tokenize else {}


def _results(folder: AblationFolder, arm: Arm, seeds: Sequence[int]) -> dict[int, Result]:
    found = {seed: folder.result(Trial(arm, seed)) for seed in seeds}
    return {seed: result for seed, result in found.items() if result is not None}


class Gain(NamedTuple):
    """One arm's score less another's, and on how many seeds."""

    difference: significance.Difference
    seeds: int


def gain(folder: AblationFolder, arm: Arm, other: Arm, seeds: Sequence[int]) -> Gain | None:
    """Tests one arm against another, on those of the seeds that both have finished."""
    own, theirs = (_results(folder, each, seeds) for each in (arm, other))
    if not (shared := [seed for seed in own if seed in theirs]):
        return None
    sides = (np.array([side[seed]["terms"] for seed in shared]) for side in (own, theirs))
    return Gain(significance.paired_bootstrap(folder.header["metric"], *sides), len(shared))


def _study(folder: AblationFolder, study: Study) -> dict[str, Any]:
    rows = []
    for index, arm in enumerate(study.arms):
        if not (own := _results(folder, arm, study.seeds)):
            continue
        row = {"label": arm.label, "arm": arm.name, "seeds": [*own], **_figures([*own.values()])}
        if study.values:
            row["value"] = study.values[index]
        if study.candidates:
            row["chosen"] = arm == folder.winner(study)
        if arm.name != study.reference.name and (
            found := gain(folder, arm, study.reference, study.seeds)
        ):
            row["difference"] = found.difference._asdict()
        rows.append(row)
    return {"title": study.title, "reference": study.reference.label, "rows": rows}


def _figures(results: Sequence[Result]) -> dict[str, Any]:
    curves = [result["curves"] for result in results]
    return {
        "score": _spread([result["score"] for result in results]),
        "validation": _spread([result["validation"] for result in results]),
        "lowest_val_loss": _spread([min(curve["val_loss"]) for curve in curves]),
        "curves": {
            name: np.mean([curve[name] for curve in curves], axis=0).tolist()
            for name in ("step", "loss", "val_loss")
        },
    }


def _spread(values: list[float]) -> dict[str, Any]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "deviation": deviation, "values": values}


def _best(folder: AblationFolder, studies: Sequence[Study]) -> dict[str, Any] | None:
    """Each arm challenges the best so far, on the validation scores of the seeds that both have."""
    seeds = sorted({seed for study in studies for seed in study.seeds})
    arms = {
        arm.name: arm
        for study in studies[::-1]
        for arm in study.arms
        if arm not in study.candidates or folder.winner(study) in (arm, None)
    }
    found = {arm: own for arm in arms.values() if (own := _results(folder, arm, seeds))}
    if not found:
        return None

    def validation(arm: Arm, rival: Arm) -> float:
        shared = [seed for seed in found[arm] if seed in found[rival]] or found[arm]
        return float(np.mean([found[arm][seed]["validation"] for seed in shared]))

    best, *others = sorted(found, key=lambda arm: -len(found[arm]))
    for arm in others:
        if validation(arm, best) > validation(best, arm):
            best = arm
    return {
        "label": best.label,
        "arm": best.name,
        "validation": validation(best, best),
        "seeds": [*found[best]],
        **best.settings(),
    }
