"""What `compare` returns: the table, the curves and the verdict."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_unidrop.analysis import display
from keras_unidrop.analysis.comparison.runs import History
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.evaluation.significance import Difference, paired_t_test

NOTHING = UniDropConfig.off().replace(data_mode="blank").get_config()
_METHOD = (
    "A run's score is that of its best epoch. Figures are means over seeds, ± their standard "
    "deviation, and intervals come from a paired t-test over the seeds. Variants that were behind "
    "on the first seed got no others. The validation data also made that choice, so the winner's "
    "lead is on the high side."
)


@dataclasses.dataclass
class Variant:
    """One set of rates, and its runs in the order of the seeds.

    Attributes:
        rates: What `apply` takes, or `None` for the model as it is.
        is_ours: Whether it adds any of this package's dropouts.
    """

    label: str
    rates: Mapping[str, Any] | None
    is_ours: bool
    histories: list[History] = dataclasses.field(default_factory=list)
    scores: list[float] = dataclasses.field(default_factory=list)

    def against(self, other: "Variant") -> Difference | None:
        """Tests its scores less the other's, if both have run with the same seeds."""
        if len(self.scores) != len(other.scores):
            return None
        with np.errstate(invalid="ignore"):  # A run that diverged scores an infinity.
            return paired_t_test(np.subtract(self.scores, other.scores))


class Comparison:
    """The result of `compare`. It prints as a table, and shows with its curves in a notebook.

    Attributes:
        best: The rates that validated best, as `apply` takes them. If nothing helped, they add
            nothing.
        variants: Each has a `label`, its `rates`, and for each seed its `scores` and `histories`.
            The first is the model as it is.
    """

    def __init__(self, variants: list[Variant], monitor: str, sign: int) -> None:
        self.variants = variants
        self._monitor = monitor
        self._finalists = [v for v in variants if len(v.scores) == len(variants[0].scores)]
        self._finalists.sort(key=lambda variant: -sign * np.mean(variant.scores))
        self.best = dict(self._finalists[0].rates or NOTHING)

    @property
    def verdict(self) -> str:
        """What helped, and how sure that is, in a few sentences."""
        plain, winner = self.variants[0], self._finalists[0]
        if winner is plain:
            return "Nothing helped: the model as it is validates best."
        text = f"Best: {winner.label}. {_lead(winner, plain)}"
        baseline = next(variant for variant in self._finalists if not variant.is_ours)
        if baseline is winner:
            return f"{text} None of UniDrop's rates did better."
        return text if baseline is plain else f"{text} {_lead(winner, baseline)}"

    def table(self) -> list[list[str]]:
        """Returns the header and the rows."""
        plain = self.variants[0]
        against = f"Against {plain.label} (95% interval)"
        cells = [["Model", "Seeds", f"Best {self._monitor}", against, "p"]]
        for variant in self.variants:
            scores, difference = variant.scores, variant.against(plain)
            has_spread = len(scores) > 1 and np.isfinite(scores).all()
            deviation = np.std(scores, ddof=1) if has_spread else None
            score = display.mean_and_deviation({"mean": np.mean(scores), "deviation": deviation}, 4)
            tested = display.difference_cells(difference._asdict() if difference else None, 4)
            cells.append([variant.label, str(len(scores)), score, *tested])
        return cells

    def curves(self) -> Figure:
        """Draws each variant's mean losses, up to the last epoch that all its runs reached."""
        rows = []
        for variant in self.variants:
            epochs = min(len(history["loss"]) for history in variant.histories)
            curves = {
                name: np.mean([history[name][:epochs] for history in variant.histories], 0)
                for name in ("loss", "val_loss")
            }
            if np.isfinite([*curves.values()]).all():
                arm = "plain" if variant.rates is None else ""
                curves["step"] = np.arange(1, epochs + 1)
                rows.append({"label": variant.label, "arm": arm, "curves": curves})
        return display.loss_curves(rows, "epochs") if rows else Figure()

    def html(self) -> str:
        """Returns the report as one page that needs no other file."""
        return display.document("Comparison", ["<h1>Comparison</h1>", self._repr_html_()])

    def _repr_html_(self) -> str:
        curves = display.image(self.curves(), "Training and development loss by epoch")
        parts = display.paragraph(self.verdict), display.html_table(self.table()), curves
        return "\n".join([*parts, display.paragraph(_METHOD)])

    def __repr__(self) -> str:
        return "\n".join([*display.aligned(self.table()), "", self.verdict])


def _lead(winner: Variant, other: Variant) -> str:
    difference = winner.against(other)
    if difference and difference.p < 0.05:
        return f'It is clearly better than "{other.label}".'
    return f'Its lead over "{other.label}" may be chance: more seeds would tell.'
