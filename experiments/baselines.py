"""The cheapest things that a user would try instead. Each trains on the whole training file.

They take a training and a test file of single texts, and return the test accuracy in percent.
"""

from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

import keras_unidrop as ud
from keras_unidrop.data.examples import as_list
from keras_unidrop.models.linear_probe import pooled_features


def tf_idf(train: Path, test: Path) -> float:
    """A linear SVM on words (1 to 2) and characters (2 to 5)."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC(random_state=0))

    def columns(path: Path) -> tuple[list[str], list[str]]:
        rows = as_list(ud.data.read_labelled(path))
        return [text for (text,), _ in rows], [label for _, label in rows]

    return 100 * model.fit(*columns(train)).score(*columns(test))


def frozen_encoder(train: Path, test: Path) -> float:
    """Logistic regression (C = 30) on MiniLM's mean-pooled, normalised features."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(name)
    labels = ud.data.label_names(ud.data.read_labelled(train))
    encoder = ud.models.TransformerClassifier.from_pretrained(name, tokenizer, labels=labels)

    def features(path: Path) -> tuple[np.ndarray, np.ndarray]:
        batches = ud.data.classification_dataset(ud.data.read_labelled(path), tokenizer, labels)
        return pooled_features(encoder, batches, most_examples=10**9)

    model = make_pipeline(Normalizer(), LogisticRegression(C=30, max_iter=1000))
    return 100 * model.fit(*features(train)).score(*features(test))
