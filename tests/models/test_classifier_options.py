"""Several labels, weights, windows, n-grams, and starting from a trained classifier."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
from support import assert_all_close, padded

import keras_unidrop as ud
from keras_unidrop.models import ngram_fitting
from keras_unidrop.training.tf_backend.second_pass import disagreement

Model = ud.models.TransformerClassifier
SKEWED = [(f"text {i}", "rare" if i < 2 else "usual") for i in range(10)]


def batch_of(examples, tokenizer, labels, **options):
    (batch,) = ud.data.classification_dataset(examples, tokenizer, labels, shuffle=False, **options)
    return batch


def test_class_weights_multiply_the_examples_own(tokenizer):
    def totals(examples, **options):
        _, labels, weights = batch_of(examples, tokenizer, ["rare", "usual"], **options)
        return np.bincount(labels, weights).tolist()

    assert totals(SKEWED, class_weight="balanced") == [5, 5]
    assert totals(SKEWED, class_weight={"rare": 3}) == [6, 8]
    assert totals([(*row, 0.5) for row in SKEWED], class_weight={"rare": 3}) == [3, 4]
    for wrong, message in (
        ({"rar": 3}, "'rar', which is not"),
        ("equal", "balanced"),
        ({"rare": -1}, "at least 0"),
    ):
        with pytest.raises(ValueError, match=message):
            totals(SKEWED, class_weight=wrong)


def test_fit_takes_class_weights_by_name_or_number(eager):
    def loss(class_weight):
        model = support.small_classifier(num_classes=None, labels=["usual", "rare"])
        model.compile("sgd")
        ids, labels = np.array([[2, 5, 3], [2, 6, 3]]), np.array([0, 1])
        return model.fit(ids, labels, class_weight=class_weight, verbose=0).history["loss"][0]

    assert loss({"rare": 50}) == loss({"1": 50}) == loss({1: 50}) > 10 * loss(None)
    with pytest.raises(ValueError, match="'odd', which is no class"):
        loss({"odd": 2})
    with pytest.raises(ValueError, match="classification_dataset"):
        loss("balanced")


def test_a_fitted_head_follows_the_weights(tokenizer):
    def rare_share(**options):
        model = support.small_classifier(tokenizer.vocabulary_size, 2)
        same_texts = [("text", label) for _, label in SKEWED]
        batch = batch_of(same_texts, tokenizer, ["rare", "usual"], **options)
        model.fit_head([batch])
        return float(tf.nn.softmax(model(batch[0]))[0, 0])

    assert rare_share() == pytest.approx(0.2, abs=0.01)
    assert rare_share(class_weight="balanced") == pytest.approx(0.5, abs=0.01)


def test_several_labels_are_rows_of_ones_and_padding_counts_for_nothing(tokenizer, eager):
    examples = [("ein", ["a", "c"]), ("Haus", []), ("rot", ["b"])]
    inputs, labels, weights = batch_of(examples, tokenizer, [*"abc"], class_weight={"a": 3})
    rows = {tuple(row): w for row, w in zip(labels[:3].numpy(), weights.numpy(), strict=False)}
    assert rows == {(1, 0, 1): 2, (0, 0, 0): 1, (0, 1, 0): 1} and not labels[3:].numpy().any()
    model = support.small_classifier(tokenizer.vocabulary_size, multi_label=True)
    model.fit_head([(inputs, labels)])
    model.compile()
    scores = model.evaluate(inputs, labels, verbose=0, return_dict=True)
    loss = keras.losses.binary_crossentropy(labels[:3], model(inputs)[:3], from_logits=True)
    assert scores == pytest.approx({"loss": np.mean(loss), "micro_f1": 1}, abs=1e-5)


def test_two_passes_over_several_labels_disagree_by_each_labels_divergence():
    first, second = np.array([[1.0, -2.0]]), np.array([[3.0, 0.0]])
    as_two_classes = (np.stack([logits, 0 * logits], -1) for logits in (first, second))
    assert_all_close(disagreement(first, second, True), [np.mean(disagreement(*as_two_classes))])


def test_windows_are_encoded_alone_and_a_short_text_is_as_without_them(tmp_path):
    plain = support.small_classifier(max_positions=8)
    model = Model.from_classifier(plain, window=8)
    short, long = [2, 5, 6, 3], [2, *range(4, 19), 3]
    windows = padded([[2, *long[1:7], 3], [2, *long[7:13], 3], [2, *long[13:]]])
    features = plain.get_backbone()({"token_ids": windows, "type_ids": 0 * windows})
    expected = plain.get_layer("head")(features.numpy()[np.array(windows) > 0].mean(0)[None])
    expected = np.vstack([plain(padded([short])), expected])
    assert_all_close(model(padded([short])), expected[:1])
    model.save(tmp_path / "model.keras")
    traced = tf.function(
        keras.saving.load_model(tmp_path / "model.keras"),
        input_signature=[tf.TensorSpec([None, None], tf.int32)],
    )
    for run in (model, traced, tf.function(model, jit_compile=True)):
        assert_all_close(run(tf.constant(padded([short, long], 30), tf.int32)), expected)
    assert traced(tf.zeros((0, 1), tf.int32)).shape == (0, 3)
    with pytest.raises(ValueError, match="window"):
        Model.from_classifier(plain, window=9)


def test_a_copy_for_other_labels_keeps_the_encoder_and_the_shared_labels():
    base, ids = support.small_classifier(labels=["a", "b", "c"]), padded([[2, 5, 3]])
    base.set_weights([weight + 0.1 for weight in base.get_weights()])
    model = Model.from_classifier(base, labels=["new", "c", "a", "other"])
    assert_all_close(model(ids).numpy()[:, 1:3], base(ids).numpy()[:, [2, 0]])
    assert Model.from_classifier(base, 1).labels is None


def test_the_ngram_layer_adds_up_what_was_fitted():
    draw = np.random.default_rng(0)
    ids = [draw.integers(1, 20, size) for size in (1, 5, 9)]
    model = support.small_classifier(ngram_buckets=16)
    table, logits = draw.normal(size=(36, 3)), model(padded(ids, 12))
    model.get_layer("ngrams").set_weights([table, np.ones(3), np.array(0.5)])
    expected = 0.5 * logits + ngram_fitting._counts(ids, 20, 16) @ table + 1
    assert_all_close(model(padded(ids, 12)), expected)
    assert_all_close(model(padded(ids, 12), training=True), logits)


def test_ngrams_alone_make_an_untrained_classifier_right_and_are_saved(tmp_path):
    tokenizer = ud.data.Tokenizer.train([text for text, _ in support.REVIEWS], 400)
    texts, labels = map(list, zip(*support.REVIEWS, strict=True))
    names = ud.data.label_names(support.REVIEWS)
    untrained = ud.Classifier(
        support.small_classifier(tokenizer.vocabulary_size, labels=names), tokenizer
    )
    untrained.blend_ngrams(support.REVIEWS[::2], support.REVIEWS[1::4]).save(tmp_path)
    assert ud.load(tmp_path).classify(texts) == labels != untrained.classify(texts)


def test_smooth_max_is_the_log_mean_exp_of_the_real_tokens_logits(tmp_path):
    model = support.small_classifier(multi_label=True, pooling="smooth_max")
    model.get_layer("head").kernel.assign(keras.random.normal((16, 3), seed=1))
    ids = padded([[2, 5, 6, 7, 3], [2, 8, 3], []])
    features = model.get_backbone()({"token_ids": ids, "type_ids": 0 * ids})
    exponentials = np.exp(model.get_layer("head")(features))
    expected = [np.log(exponentials[0].mean(0)), np.log(exponentials[1, :3].mean(0)), [0, 0, 0]]
    model.save(tmp_path / "model.keras")
    assert_all_close(keras.saving.load_model(tmp_path / "model.keras")(ids), expected)
    model.compile(jit_compile=False)
    labels = np.eye(3)
    assert model.test_on_batch(ids, labels) == pytest.approx(
        model.evaluate(ids[:2], labels[:2], verbose=0)
    )
    with pytest.raises(ValueError, match='pooling="mean"'):
        model.fit_head([(ids, labels)])


def numbered_texts(count):
    return [
        (" ".join(["welt"] * (i * 7 % 31) + ["hallo"] * (i % 5)), "ab"[i % 2]) for i in range(count)
    ]


def test_predict_gives_a_row_for_each_example_in_their_order(tokenizer):
    examples = sorted(numbered_texts(737), key=lambda row: len(row[0]) > 30)
    model = support.small_classifier(tokenizer.vocabulary_size, 2)
    model.jit_compile = False
    batches = ud.data.classification_dataset(examples, tokenizer, ["a", "b"], shuffle=False)
    expected = ud.Classifier(model, tokenizer).predict([text for text, _ in examples])
    assert_all_close(tf.nn.softmax(model.predict(batches, verbose=0)), expected)
    assert 1 < len({inputs["token_ids"].shape[1] for inputs, _ in batches}) <= 3
