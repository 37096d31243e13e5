"""The paper's findings, each with the rule by which our results agree or disagree with it."""

from collections.abc import Iterator, Mapping

import numpy as np

from keras_unidrop.analysis.ablation_folder import AblationFolder
from keras_unidrop.analysis.summary import Gain, Summary, gain
from keras_unidrop.analysis.tables import signed

NOT_RUN = "", "not run"
_PAPERS_MARGIN = 1.5
_GROUPS = {"feature": "FD", "structure": "SD", "data": "DD"}

Folders = Mapping[str, AblationFolder]
Judged = tuple[str, str]  # What we found, and the verdict.


def findings(folders: Folders, summaries: Mapping[str, Summary]) -> Iterator[tuple[str, str, str]]:
    """Yields the paper's finding, ours, and the verdict."""
    tatoeba, trec = folders.get("tatoeba"), folders.get("trec")
    headline = _gain(tatoeba, "unidrop", "plain")
    yield "UniDrop translates better", *_judge(headline)
    yield f"By about {_PAPERS_MARGIN} BLEU", *_judge(headline, _PAPERS_MARGIN)
    curves = _overfitting(_rows(summaries, "tatoeba", "compare"))
    yield "The plain model overfits early, while UniDrop's development loss keeps falling", *curves
    yield "UniDrop reaches a lower development loss", *_lowest(_rows(summaries, "tatoeba", "tuned"))
    for group, short in _GROUPS.items():
        yield f"{short} alone helps", *_judge(_gain(tatoeba, f"only-{group}", "plain"))
    for group, short in _GROUPS.items():
        yield f"UniDrop needs {short}", *_judge(_gain(tatoeba, "unidrop", f"without-{group}"))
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
    found = signed(difference._asdict()) + (", one seed" if seeds == 1 else "")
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


def _lowest(rows: list[dict]) -> Judged:
    """Agrees if each of UniDrop's runs is below each plain one, whatever its residual dropout."""
    ours, plain = (
        [v for r in rows if (r["arm"] == "unidrop") == own for v in r["lowest_val_loss"]["values"]]
        for own in (True, False)
    )
    if not (ours and plain):
        return NOT_RUN
    found = f"At most {max(ours):.3f}, and the plain models at least {min(plain):.3f}"
    found += ", one seed" if len(ours) == 1 else ""
    if max(ours) < min(plain):
        return found, "agrees"
    return found, "disagrees" if min(ours) > max(plain) else "within noise"


def _peak(folder: AblationFolder | None, rows: list[dict]) -> Judged:
    """Tests the inner rate that validates best against both ends."""
    if len(rows) < 3:
        return NOT_RUN
    top, ends = max(rows[1:-1], key=lambda row: row["validation"]["mean"]), (rows[0], rows[-1])
    judged = [_judge(_gain(folder, top["arm"], end["arm"])) for end in ends]
    found = (f"{text} over {end['value']:g}" for (text, _), end in zip(judged, ends, strict=True))
    return f"At {top['value']:g}: {', '.join(found)}", _all_of(judged)


def _order(folder: AblationFolder | None, sweeps: Mapping[str, list[dict]]) -> Judged:
    """Tests the sweeps' highest rates against each other."""
    if any(len(rows) < 3 for rows in sweeps.values()):
        return NOT_RUN
    pairs = ("structure", "feature"), ("data", "structure")
    judged = [_judge(_gain(folder, *(sweeps[g][-1]["arm"] for g in pair))) for pair in pairs]
    found = (f"{a} over {b} {text}" for (a, b), (text, _) in zip(pairs, judged, strict=True))
    return f"At the highest rate: {', '.join(found)}", _all_of(judged)


def _all_of(judged: list[Judged]) -> str:
    verdicts = {verdict for _, verdict in judged}
    return next(v for v in ("disagrees", "within noise", "agrees") if v in verdicts)
