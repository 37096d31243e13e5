import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import fontManager

from keras_unidrop.evaluation.classification import class_scores, draw_confusion, regression_scores

PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=3).filter(
    lambda pairs: all(len(set(side)) > 1 for side in zip(*pairs, strict=True))
)


def test_a_worked_example():
    found = class_scores(np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 0]), "abc")
    assert found.pop("confusion") == [[2, 1, 0], [1, 1, 0], [0, 0, 0]]
    assert found.pop("per_class")["b"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "support": 2}
    assert found == pytest.approx({"accuracy": 0.6, "macro_f1": 7 / 12, "matthews": 1 / 6})


@given(PAIRS)
def test_matthews_is_the_correlation_of_the_one_hot_rows(pairs):
    truth, predicted = np.array(pairs).T
    a, b = (np.eye(3)[side] - np.eye(3)[side].mean(0) for side in (truth, predicted))
    expected = (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())
    assert class_scores(truth, predicted, "abc")["matthews"] == pytest.approx(expected, abs=1e-9)


@given(PAIRS)
def test_the_correlations_equal_scipys_with_ties(pairs):
    truth, predicted = np.array(pairs).T ** 2
    found = regression_scores(truth, predicted)
    assert found["pearson"] == pytest.approx(scipy.stats.pearsonr(truth, predicted)[0], abs=1e-9)
    assert found["spearman"] == pytest.approx(scipy.stats.spearmanr(truth, predicted)[0], abs=1e-9)


def test_a_constant_prediction_scores_zero():
    truth, same = np.array([0, 1]), np.array([1, 1])
    assert (
        class_scores(truth, same, "ab")["matthews"]
        == regression_scores(truth, same)["pearson"]
        == 0
    )


@pytest.mark.filterwarnings("error")
def test_a_label_that_no_font_can_draw_is_keyed_by_its_number(tmp_path, monkeypatch):
    own = [font for font in fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(fontManager, "ttflist", own)
    with pytest.warns(UserWarning, match="#2 体育") as caught:
        draw_confusion([[1, 0], [0, 1]], ["Köln", "体育"], tmp_path / "c.svg")
    picture = (tmp_path / "c.svg").read_text()
    assert len(caught) == 1 and "<!-- #2 -->" in picture and "<!-- Köln -->" in picture
