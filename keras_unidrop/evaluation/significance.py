"""Scores that are functions of sums over examples, and a paired bootstrap test of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU

NAMES = {
    "bleu": "BLEU",
    "accuracy": "accuracy (%)",
    "micro_f1": "micro F1 (%)",
    "pearson": "Pearson correlation (%)",
}
RESAMPLES = 1000


def bleu_statistics(
    translations: Sequence[str], references: Sequence[str], tokenize: str = "13a"
) -> np.ndarray:
    """Returns a row for each sentence: its matching n-grams, its n-grams and the two lengths."""
    bleu = BLEU(tokenize=tokenize, force=True)
    found = (bleu.corpus_score([t], [[r]]) for t, r in zip(translations, references, strict=True))
    return np.array([[*one.counts, *one.totals, one.sys_len, one.ref_len] for one in found])


def accuracy_statistics(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns a row for each example: whether it is right, and 1."""
    return np.stack([predicted == truth, np.ones(len(truth))], axis=1).astype(int)


def pearson_statistics(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns a row for each example: 1, x, y, x², y² and xy."""
    x, y = (side - side.mean() for side in (predicted.astype(float), truth.astype(float)))
    return np.stack([np.ones(len(x)), x, y, x * x, y * y, x * y], axis=1)


def score(metric: str, sums: np.ndarray) -> float:
    """Returns the score, from 0 to 100, of examples whose statistics have these sums."""
    if metric == "bleu":
        whole = [int(value) for value in sums]
        return BLEU.compute_bleu(whole[:4], whole[4:8], *whole[8:], smooth_method="exp").score
    if metric in ("accuracy", "micro_f1"):
        return float(100 * sums[0] / sums[1])
    _, x, y, xx, yy, xy = sums / sums[0]
    variances = (xx - x * x) * (yy - y * y)
    return float(100 * (xy - x * y) / variances**0.5) if variances > 0 else 0.0


class Difference(NamedTuple):
    """A mean difference in score, its 95% interval, and the two-sided p-value of none."""

    mean: float
    low: float
    high: float
    p: float


def paired_bootstrap(metric: str, first: np.ndarray, second: np.ndarray) -> Difference:
    """Tests `first` − `second`, both `(seeds, examples, statistics)`.

    Examples (Koehn, 2004) and seeds (Sellam et al., 2022) are both drawn with replacement, the
    same ones for both sides. That alone is too sure of itself with a few seeds, so the result
    also covers a paired t-test over them.
    """
    first, second = first.astype(float), second.astype(float)
    seeds, examples, _ = first.shape

    def differences(weights: np.ndarray) -> np.ndarray:
        sums = zip(weights @ first, weights @ second, strict=True)
        return np.array([score(metric, a) - score(metric, b) for a, b in sums])

    generator = np.random.default_rng(0)
    means = np.zeros(RESAMPLES)
    for index in range(RESAMPLES):
        weights = np.bincount(generator.integers(examples, size=examples), minlength=examples)
        means[index] = generator.choice(differences(1.0 * weights), seeds).mean()
    observed, tests = differences(np.ones(examples)), [_interval(means)]
    if over_seeds := paired_t_test(observed):
        tests.append((over_seeds.low, over_seeds.high, over_seeds.p))
    lows, highs, ps = zip(*tests, strict=True)
    return Difference(float(observed.mean()), min(lows), max(highs), max(ps))


def is_clearly_better(metric: str, first: np.ndarray, second: np.ndarray) -> bool:
    """Whether `first` leads in 19 of 20 resamplings. Both are `(examples, statistics)`."""
    difference = paired_bootstrap(metric, first[None], second[None])
    return difference.mean > 0 and difference.p < 0.1


def paired_t_test(differences: np.ndarray) -> Difference | None:
    """Tests the seeds' differences. A single one, or equal ones, have no t statistic."""
    if not np.isfinite(differences).all() or np.ptp(differences) <= 1e-9:
        return None
    from scipy import stats  # It is slow to import, and training does not need it.

    t_test = stats.ttest_1samp(differences, 0)
    low, high = t_test.confidence_interval(0.95)
    return Difference(float(differences.mean()), float(low), float(high), float(t_test.pvalue))


def _interval(draws: np.ndarray) -> tuple[float, float, float]:
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    across = min(int((draws <= 0).sum()), int((draws >= 0).sum()))
    return low, high, min(1.0, 2 * (across + 1) / (len(draws) + 1))
