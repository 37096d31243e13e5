"""The paper's findings, each with the rule by which our results agree or disagree with it."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from keras_unidrop.analysis.ablation.folder import AblationFolder, Gain, Summary, gain
from keras_unidrop.analysis.display import signed

NOT_RUN = "", "not run"
_ONE_SEED = ", one seed"
_PAPERS_MARGIN = 1.5
_GROUPS = {"feature": "FD", "structure": "SD", "data": "DD"}

Folders = Mapping[str, AblationFolder]
Losses = Mapping[str, list[float]]
Judged = tuple[str, str]  # What we found, and the verdict.
Rule = Callable[[list[float], list[float]], str]


def findings(folders: Folders, summaries: Mapping[str, Summary]) -> Iterator[tuple[str, str, str]]:
    """Yields the paper's finding, ours, and the verdict."""
    tatoeba, trec = folders.get("tatoeba"), folders.get("trec")
    headline = _gain(tatoeba, "unidrop", "plain")
    yield "UniDrop translates better", *_judge(headline)
    yield f"By about {_PAPERS_MARGIN} BLEU (100 epochs)", *_judge(headline, _PAPERS_MARGIN)
    longer = _gain(folders.get("tatoeba_long"), "unidrop", "plain")
    yield f"By about {_PAPERS_MARGIN} BLEU (200 epochs)", *_judge(longer, _PAPERS_MARGIN)
    curves = _overfitting(_rows(summaries, "tatoeba", "compare"))
    yield "The plain model overfits early, while UniDrop's development loss keeps falling", *curves
    losses = _losses(summaries)
    yield "UniDrop reaches a lower development loss", *_lowest(losses)
    yield "Each dropout alone lowers it", *_each_alone(losses)
    yield "Leaving any one out raises it", *_less_each(losses)
    for group, short in _GROUPS.items():
        yield f"{short} alone raises BLEU", *_judge(_gain(tatoeba, f"only-{group}", "plain"))
    for group, short in _GROUPS.items():
        yield (
            f"UniDrop's BLEU needs {short}",
            *_judge(_gain(tatoeba, "unidrop", f"without-{group}")),
        )
    yield "It classifies better from scratch (TREC)", *_judge(_gain(trec, "unidrop", "plain"))
    pretrained = _judge(_gain(folders.get("mrpc"), "unidrop", "plain"))
    yield "And on a pretrained encoder (MRPC)", *pretrained
    yield "FD-3 is worth more than FD-1", *_judge(_gain(trec, "without-attention", "without-qkv"))
    yield "Two-stage data dropout beats one-stage", *_judge(_gain(trec, "unidrop", "one-stage"))
    sweeps = {group: _rows(summaries, "trec", f"sweep {group}") for group in _GROUPS}
    for group, rows in sweeps.items():
        yield f"Quality rises and then falls with the {group} rate", *_peak(trec, rows)
    yield "Most sharply with the feature rate, and least with the data rate", *_order(trec, sweeps)


def _rows(summaries: Mapping[str, Summary], dataset: str, study: str) -> list[dict]:
    return summaries.get(dataset, {}).get("studies", {}).get(study, {}).get("rows", [])


def _gain(folder: AblationFolder | None, arm: str, other: str) -> Gain | None:
    """Tests two arms by their names, whichever studies they are in."""
    studies = folder.studies() if folder else []
    arms = {each.name: each for study in studies for each in study.arms}
    if folder is None or not {arm, other} <= arms.keys():
        return None
    seeds = sorted({seed for study in studies for seed in study.seeds})
    return gain(folder, arms[arm], arms[other], seeds)


def _judge(tested: Gain | None, margin: float = 0) -> Judged:
    """Agrees if the gain is surely above 0 and reaches the margin."""
    if tested is None:
        return NOT_RUN
    difference, seeds = tested
    found = signed(difference._asdict()) + (_ONE_SEED if seeds == 1 else "")
    if difference.low > 0 and difference.mean >= margin:
        return found, "agrees"
    return found, "disagrees" if difference.high < margin else "within noise"


def _overfitting(rows: list[dict]) -> Judged:
    """Agrees if plain's loss is lowest in the first half, and UniDrop's in the last tenth."""
    if len(rows) < 2:
        return NOT_RUN
    plain, ours = (r["curves"]["step"][np.argmin(r["curves"]["val_loss"])] for r in rows)
    last = rows[0]["curves"]["step"][-1]
    found = f"Lowest at updates {plain:,.0f} and {ours:,.0f} of {last:,.0f}"
    return found, "agrees" if plain < last / 2 and ours >= 0.9 * last else "disagrees"


def _losses(summaries: Mapping[str, Summary]) -> dict[str, list[float]]:
    """Returns each translation arm's lowest development loss, with every seed that it has."""
    studies = summaries.get("tatoeba", {}).get("studies", {}).values()
    rows = sorted((row for s in studies for row in s["rows"]), key=lambda row: len(row["seeds"]))
    return {row["arm"]: row["lowest_val_loss"]["values"] for row in rows}


def _below(low: list[float], high: list[float]) -> str:
    """Agrees if each run on one side is below each run on the other."""
    if max(low) < min(high):
        return "agrees"
    return "disagrees" if min(low) > max(high) else "within noise"


def _above(high: list[float], low: list[float]) -> str:
    return _below(low, high)


def _span(losses: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end(losses):.3f}" for end in (min, max)))


def _lowest(losses: Losses) -> Judged:
    """Sets UniDrop against every plain model, whatever its residual dropout."""
    plain = [loss for arm, own in losses.items() if arm.startswith("plain") for loss in own]
    if not (plain and (ours := losses.get("unidrop"))):
        return NOT_RUN
    return f"{_span(ours)}, and the plain models {_span(plain)}", _below(ours, plain)


def _each_alone(losses: Losses) -> Judged:
    parts = {f"+{short}": losses.get(f"only-{group}", []) for group, short in _GROUPS.items()}
    return _parts(parts, "plain", losses.get("plain", []), _below)


def _less_each(losses: Losses) -> Judged:
    parts = {f"less {s}": losses.get(f"without-{group}", []) for group, s in _GROUPS.items()}
    return _parts(parts, "UniDrop", losses.get("unidrop", []), _above)


def _parts(parts: Losses, label: str, whole: list[float], rule: Rule) -> Judged:
    """Sets each part's losses against the whole's."""
    if not (whole and all(parts.values())):
        return NOT_RUN
    judged = [(_span(own), rule(own, whole)) for own in parts.values()]
    found, verdict = _together([*parts], judged)
    return f"{found}; {label} {_span(whole)}", verdict


def _peak(folder: AblationFolder | None, rows: list[dict]) -> Judged:
    """Tests the inner rate that validates best against both ends."""
    if len(rows) < 3:
        return NOT_RUN
    top, ends = max(rows[1:-1], key=lambda row: row["validation"]["mean"]), (rows[0], rows[-1])
    judged = [_judge(_gain(folder, top["arm"], end["arm"])) for end in ends]
    return _together([f"{top['value']:g} against {end['value']:g}:" for end in ends], judged)


def _order(folder: AblationFolder | None, sweeps: Mapping[str, list[dict]]) -> Judged:
    """Tests the sweeps' highest rates against each other."""
    if any(len(rows) < 3 for rows in sweeps.values()):
        return NOT_RUN
    pairs = ("structure", "feature"), ("data", "structure")
    judged = [_judge(_gain(folder, *(sweeps[g][-1]["arm"] for g in pair))) for pair in pairs]
    found, verdict = _together([f"{a} against {b}:" for a, b in pairs], judged)
    return f"At the highest rate, {found}", verdict


def _together(names: list[str], judged: list[Judged]) -> Judged:
    """Lists several findings, under the least favourable of their verdicts."""
    texts, verdicts = zip(*judged, strict=True)
    found = "; ".join(f"{name} {text}" for name, text in zip(names, texts, strict=True))
    if all(text.endswith(_ONE_SEED) for text in texts):
        found = found.replace(_ONE_SEED, "") + _ONE_SEED
    return found, next(v for v in ("disagrees", "within noise", "agrees") if v in verdicts)
