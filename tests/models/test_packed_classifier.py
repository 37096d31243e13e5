"""A classifier learns the same from packed rows as from one example a row."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
import tiny_models
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.batching import packing
from keras_unidrop.errors import InputError
from keras_unidrop.models.linear_probe import pooled_features

TEXTS = [text for text, _ in support.REVIEWS[:14]] + ["[CLS] <s> [SEP] </s> [PAD]", "good"]
KINDS = {
    "classes": ([(text, "ab"[i % 2], 1 + i % 3) for i, text in enumerate(TEXTS)], {}),
    "scores of pairs": ([((a, TEXTS[i - 1]), i / 7) for i, a in enumerate(TEXTS)], {}),
    "several labels": (
        [(text, ["a", "b"][: i % 3]) for i, text in enumerate(TEXTS)],
        {"multi_label": True, "pooling": "smooth_max"},
    ),
}


@pytest.fixture(scope="module", params=["own", "bert"])
def tokenizer(request, tmp_path_factory):
    if request.param == "own":
        return ud.data.Tokenizer.train(TEXTS)
    return ud.data.PretrainedTokenizer.from_pretrained(
        tiny_models.bert(tmp_path_factory.mktemp("bert") / "model")
    )


def classifier(tokenizer, labels="ab", unidrop=support.NO_DROPOUT, **options):
    return ud.models.TransformerClassifier(
        tokenizer.vocabulary_size,
        None if labels else 1,
        labels=labels and list(labels),
        special_ids=tokenizer.framing.protected_ids,
        unidrop=unidrop,
        seed=1,
        **support.SMALL_ENCODER | options,
    )


def batches(tokenizer, kind="classes", **options):
    labels = None if "scores" in kind else ["a", "b"]
    return ud.data.classification_dataset(
        KINDS[kind][0], tokenizer, labels, batch_size=len(TEXTS), **options
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_and_its_metrics_are_the_same(kind, tokenizer):
    found = []
    for pack in (False, True):
        train = batches(tokenizer, kind, pack=pack)
        assert ("text_mask" in train.element_spec[0]) == pack and len(train) == 1
        model = classifier(tokenizer, None if "scores" in kind else "ab", **KINDS[kind][1])
        metrics = [keras.metrics.F1Score("micro", 0.01)] if "several" in kind else "auto"
        model.compile(keras.optimizers.SGD(0.1), metrics=metrics, run_eagerly=True)
        found.append((model.fit(train, verbose=0).history, model.get_weights()))
    assert found[0][0] == {name: pytest.approx(v, abs=1e-5) for name, v in found[1][0].items()}
    support.assert_all_close(found[0][1], found[1][1], 1e-5)


def test_the_head_is_fitted_on_the_same_features(tokenizer):
    model = classifier(tokenizer)
    both = (pooled_features(model, batches(tokenizer, pack=pack), 99) for pack in (False, True))
    plain, packed = (np.column_stack(each)[np.argsort(each.values[:, 0])] for each in both)
    np.testing.assert_allclose(packed, plain, atol=1e-5)


def test_word_dropout_leaves_each_text_a_word_and_its_label(tokenizer):
    rates = ud.UniDropConfig(sequence_keep=0, token=0.999)
    (x, y, _), (clean, labels, _) = (
        next(iter(batches(tokenizer, pack=True, unidrop=each))) for each in (rates, None)
    )
    lengths, whole = (each["text_mask"].numpy().sum(2) for each in (x, clean))
    np.testing.assert_array_equal(lengths, 3 * (whole > 0))
    np.testing.assert_array_equal(y, labels)


def test_what_needs_a_row_for_each_text_refuses_packed_ones(tokenizer):
    with pytest.raises(InputError, match="order"):
        batches(tokenizer, pack=True, shuffle=False)
    x, *_ = next(iter(batches(tokenizer, pack=True)))
    shifting = classifier(tokenizer)
    shifting.compile(adversarial=0.5)
    for model in (
        shifting,
        classifier(tokenizer, window=8),
        classifier(tokenizer, ngram_buckets=4),
    ):
        with pytest.raises(ValueError, match="pack=False"):
            model(x, training=True)


def test_a_setup_unpacks_its_batches_for_adversarial_training(eager):
    setup = ud.prepare_classifier(
        train=support.REVIEWS * 3, steps=1, verbose=False, **support.SMALL_ENCODER
    )
    assert "text_mask" in setup.train.element_spec[0]
    setup.compile(adversarial=0.5)
    setup.model.fit(setup.train, **setup.fit_arguments())
    assert setup.model.progress.step == 1


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.integers(0, 1000), st.integers(100, 3000), st.sampled_from([16, 32, 64]))
def test_rows_of_short_texts_are_nearly_full(seed, count, batch_size):
    lengths = np.minimum(4 + np.random.default_rng(seed).lognormal(2.3, 0.6, count), 128).astype(
        int
    )
    rows = -(-count // batch_size) * packing.rows_in_packed_batch(lengths, batch_size)
    used = np.bincount(packing.even_rows(lengths, rows), lengths)
    assert len(used) == rows and used.max() <= max(lengths.max(), 1.15 * used.mean())


def test_long_texts_and_tiny_batches_are_not_packed():
    assert packing.rows_in_packed_batch(np.full(100, 100), 32) == 0
    assert packing.rows_in_packed_batch(np.array([10] * 99 + [100]), 4) == 0


@pytest.mark.parametrize("form", [iter, lambda batches: batches.map(lambda x, y: (x, y, None))])
def test_features_are_read_from_any_batches_of_one_shape(tokenizer, form):
    ids = np.random.default_rng(0).integers(4, 20, (4, 5), "int32")
    given = tf.data.Dataset.from_tensor_slices((ids, [0, 1, 0, 1])).batch(2, drop_remainder=True)
    assert pooled_features(classifier(tokenizer), form(given), 99).labels.tolist() == [0, 1, 0, 1]
