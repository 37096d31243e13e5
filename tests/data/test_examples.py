import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.data.examples import as_dataset, as_list, as_weighted, is_multi_label
from keras_unidrop.data.in_memory import as_pairs, pairs_dataset
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.errors import InputError

TEXTS, LABELS = ["a fine film", "so dull", "not bad", "I left early"], ["1", "0", "1", "0"]
ROWS = [((text,), label) for text, label in zip(TEXTS, LABELS, strict=True)]
FORMS = {
    "tuples": lambda texts, labels: list(zip(texts, labels, strict=True)),
    "iterator": lambda texts, labels: zip(texts, labels, strict=True),
    "columns": lambda texts, labels: (texts, labels),
    "arrays": lambda texts, labels: (np.array(texts), np.array(labels)),
    "series": lambda texts, labels: (pd.Series(texts)[::-1][::-1], pd.Series(labels)),
    "2-d array": lambda texts, labels: np.array([texts, labels], object).T,
    "frame": lambda texts, labels: pd.DataFrame({"text": texts, "label": labels}),
    "dataset": lambda texts, labels: tf.data.Dataset.from_tensor_slices((texts, labels)),
}


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples_and_pairs(form, count):
    for labels in (LABELS, [1, 0, 1, 0], [1.0, 0.0, 1.0, 0.0]):
        assert as_weighted(FORMS[form](TEXTS[:count], labels[:count])) == (ROWS[:count], None)
    sides = TEXTS[:count], [text.upper() for text in TEXTS[:count]]
    assert as_pairs(pairs_dataset(FORMS[form](*sides))) == list(zip(*sides, strict=True))


@pytest.mark.parametrize("texts", [("a",), ("a", "b")])
@pytest.mark.parametrize("labels", [["x", "y", "x"], [("x", "y"), (), ("y",)], [(), (), ()]])
def test_a_dataset_keeps_pairs_several_labels_and_weights(texts, labels):
    rows = [(texts, label) for label in labels]
    found, weights = as_weighted(as_dataset(rows, [0.5, 0, 2]))
    assert found == rows == as_list(rows) == as_list(as_dataset(rows))
    assert weights.dtype == "float32" and weights.tolist() == [0.5, 0, 2]


def test_several_labels_by_name_by_id_or_as_a_matrix():
    matrix = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 0]])
    rows = as_list((TEXTS, matrix))
    assert is_multi_label(rows) and rows == as_list((TEXTS, [[2, 0], [], [1], {"0", "1"}]))
    names = ud.data.label_names(rows)
    assert names == ["0", "1", "2"]
    np.testing.assert_array_equal(encode_labels([label for _, label in rows], names), matrix)
    assert as_dataset(rows).element_spec[1] == tf.TensorSpec([None], tf.string)


def test_three_strings_are_a_pair_and_its_label():
    assert as_list([("a", "b", "yes")]) == [(("a", "b"), "yes")]


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ("train.csv", "call a reader"),
        (TEXTS, "single value in place 0"),
        ([], "no examples"),
        ((TEXTS, LABELS[:3]), "length 4 and item 1 has the length 3"),
        ([("a", "x"), (None, "y")], "None in place of a text, in item 1"),
        ([("a", 1), ("b", float("nan"))], "nan in place of a label, in item 1"),
        ([(("a", "b"), "x"), ("c", "y")], "item 1 has 'c'"),
        ([("a", "x", 1), ("b", "y", -1)], "weight.* item 1"),
        ([("a", f"text {i}", i % 2) for i in range(20)], r"as \(\(text, text\), label\)"),
    ],
)
def test_what_is_no_example_is_named(examples, message):
    with pytest.raises(InputError, match=message):
        as_list(examples)


def test_minus_one_is_a_class_unless_it_is_the_only_one():
    assert ud.data.label_names((TEXTS, [1, -1, 0, 1])) == ["-1", "0", "1"]
    with pytest.raises(InputError, match="hidden test"):
        ud.data.label_names((TEXTS, [-1] * 4))
