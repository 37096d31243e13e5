"""The cheapest things that a user would try instead. Each trains on the whole training file.

They take a training and a test file of single texts, and return the test score in percent.
"""

from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer, Normalizer
from sklearn.svm import LinearSVC

import keras_unidrop as ud
from keras_unidrop.data.examples import as_list
from keras_unidrop.models.linear_probe import pooled_features


def _features() -> FeatureUnion:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_union(words, characters)


def _columns(path: Path) -> tuple[list[str], list]:
    rows = as_list(ud.data.read_labelled(path))
    return [text for (text,), _ in rows], [label for _, label in rows]


def tf_idf(train: Path, test: Path) -> float:
    """A linear SVM on words (1 to 2) and characters (2 to 5)."""
    model = make_pipeline(_features(), LinearSVC(random_state=0))
    return 100 * model.fit(*_columns(train)).score(*_columns(test))


def tf_idf_for_each_label(train: Path, test: Path) -> float:
    """One such SVM for each label, with the threshold that a held-out tenth chooses. Micro F1."""
    (texts, labels), (test_texts, test_labels) = _columns(train), _columns(test)
    binarizer = MultiLabelBinarizer().fit(labels)
    truth, cut = binarizer.transform(labels), len(texts) // 10
    model = make_pipeline(_features(), OneVsRestClassifier(LinearSVC(random_state=0)))
    margins = model.fit(texts[cut:], truth[cut:]).decision_function(texts[:cut])
    threshold = max(
        np.linspace(-1, 1, 41), key=lambda t: f1_score(truth[:cut], margins > t, average="micro")
    )
    found = model.fit(texts, truth).decision_function(test_texts) > threshold
    return 100 * f1_score(binarizer.transform(test_labels), found, average="micro")


def frozen_encoder(name: str, train: Path, test: Path) -> float:
    """Logistic regression (C = 30) on an encoder's mean-pooled, normalised features."""
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(name)
    labels = ud.data.label_names(ud.data.read_labelled(train))
    encoder = ud.models.TransformerClassifier.from_pretrained(name, tokenizer, labels=labels)

    def features(path: Path) -> tuple[np.ndarray, np.ndarray]:
        examples = ud.data.read_labelled(path)
        batches = ud.data.classification_dataset(examples, tokenizer, labels, pack=True)
        return pooled_features(encoder, batches, most_examples=10**9)[:2]

    model = make_pipeline(Normalizer(), LogisticRegression(C=30, max_iter=1000))
    return 100 * model.fit(*features(train)).score(*features(test))
