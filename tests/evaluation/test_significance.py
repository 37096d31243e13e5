import numpy as np
import pytest
import sacrebleu
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop.evaluation import significance

SENTENCES = st.lists(st.sampled_from(["a", "b", "c,", "."]), max_size=8).map(" ".join)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6))
def test_summed_terms_give_sacrebleus_score(pairs):
    found, references = map(list, zip(*pairs, strict=True))
    sums = significance.bleu_statistics(found, references).sum(0)
    assert significance.score("bleu", sums) == sacrebleu.corpus_bleu(found, [references]).score


def test_summed_terms_give_pearsons_correlation_of_any_subset():
    x, y = np.random.default_rng(1).normal(1000, 1, (2, 50))
    sums = significance.pearson_statistics(x, x + y)[:20].sum(0)
    expected = scipy.stats.pearsonr(x[:20], (x + y)[:20])[0]
    assert significance.score("pearson", sums) == pytest.approx(100 * expected)


def right(*rows):
    return np.array(
        [significance.accuracy_statistics(np.array(row), np.ones(len(row))) for row in rows]
    )


def test_with_one_seed_the_bootstrap_agrees_with_the_paired_t_test():
    first, second = [1] * 300 + [1] * 40 + [0] * 24, [1] * 300 + [0] * 40 + [1] * 24
    found = significance.paired_bootstrap("accuracy", right(first), right(second))
    expected = scipy.stats.ttest_rel(first, second)
    assert found.mean == pytest.approx(100 * 16 / 364)
    interval = 100 * np.array(expected.confidence_interval())
    assert [found.low, found.high] == pytest.approx(interval, abs=0.5)
    assert found.p == pytest.approx(expected.pvalue, abs=0.025)


def test_a_gain_in_one_seed_alone_is_not_significant():
    usual, better = [1, 0] * 100, [1] * 200
    lucky = significance.paired_bootstrap(
        "accuracy", right(better, usual, usual), right(*[usual] * 3)
    )
    steady = significance.paired_bootstrap("accuracy", right(*[better] * 3), right(*[usual] * 3))
    assert lucky.p > 0.3 and steady.p < 0.01
    assert significance.paired_bootstrap("accuracy", right(usual), right(usual)) == (0, 0, 0, 1)


def test_with_few_seeds_the_interval_covers_the_t_tests():
    gains = [400, 500, 800]
    first = right(*([1] * gain + [0] * (2000 - gain) for gain in gains))
    found = significance.paired_bootstrap("accuracy", first, right(*[[0] * 2000] * 3))
    expected = scipy.stats.ttest_1samp(np.array(gains) / 20, 0)
    assert [found.low, found.high] == pytest.approx([*expected.confidence_interval()], abs=0.5)
    assert found.p == pytest.approx(expected.pvalue, abs=0.002)
