import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from keras_unidrop.evaluation.classification import multi_label_scores
from keras_unidrop.evaluation.thresholds import best_thresholds


@given(st.integers(0, 1000))
def test_rare_labels_share_the_threshold_with_the_best_micro_f1(seed):
    draw = np.random.default_rng(seed)
    truth = draw.random((20, 3)) < 0.3
    found = np.round(0.2 * truth + 0.5 * draw.random(truth.shape), 1) + 0.01  # With ties.
    (threshold,) = set(best_thresholds(truth, found))

    def f1(cut):
        return 2 * (truth & (found >= cut)).sum() / (truth.sum() + (found >= cut).sum())

    assert f1(threshold) == pytest.approx(max(map(f1, np.unique(found))))


def test_a_frequent_label_has_its_own_and_an_unseen_one_a_half():
    truth = np.zeros((400, 3))
    truth[:200, :2] = 1
    assert best_thresholds(truth, truth * [0.2, 0.9, 0]) == [0.1, 0.45, 0.5]


def test_multi_label_scores():
    truth, found = np.array([[1, 1, 0], [0, 1, 0]]), np.array([[1, 1, 0], [1, 0, 0]])
    scores = multi_label_scores(truth, found, ["a", "b", "unused"])
    assert scores["micro_f1"] == f1_score(truth, found, average="micro")
    assert (scores["macro_f1"], scores["exact_match"]) == (pytest.approx(2 / 3), 0.5)
    assert scores["per_class"]["b"] == pytest.approx(
        {"precision": 1, "recall": 0.5, "f1": 2 / 3, "support": 2}
    )
