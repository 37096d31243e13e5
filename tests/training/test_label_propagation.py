"""Label propagation, on clusters whose classes are known."""

import numpy as np

from keras_unidrop.training import label_propagation
from keras_unidrop.training.label_propagation import propagated


def clusters(sizes, wrong_share, seed=0):
    """Returns features, a classifier's probabilities for them, and the true classes."""
    generator = np.random.default_rng(seed)
    truth = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    features = 3 * generator.normal(size=(len(sizes), 16))[truth]
    features += generator.normal(size=features.shape)
    answers = np.where(generator.random(len(truth)) < wrong_share, np.roll(truth, 1), truth)
    return features, 0.9 * np.eye(len(sizes))[answers] + 0.1 / len(sizes), truth


def test_neighbours_correct_wrong_answers_but_no_known_label(monkeypatch):
    monkeypatch.setattr(label_propagation, "_LARGEST_GRAPH", 200)
    features, given, truth = clusters([100, 100, 100], 0.3)
    is_true = np.arange(300) < 20
    found = propagated(features, given, is_true)
    assert (given.argmax(1) == truth).mean() < 0.85
    assert (found.argmax(1) == truth)[20:].mean() > 0.97
    np.testing.assert_array_equal(found[:20], given[:20])
    np.testing.assert_allclose(found.sum(1), 1)


def test_a_class_with_fewer_texts_than_neighbours_survives():
    features, given, truth = clusters([300, 300, 4], 0)
    given = np.eye(3)[truth] * 0.997 + 0.001
    found = propagated(features, given, np.zeros(604, bool))
    np.testing.assert_array_equal(found.argmax(1), truth)


def test_a_few_texts_for_each_class_keep_their_answers():
    features, given, _ = clusters([3] * 10, 0.3)
    np.testing.assert_array_equal(propagated(features, given, np.zeros(30, bool)), given)
