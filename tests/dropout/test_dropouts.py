import keras
import numpy as np
import pytest

from keras_unidrop import layers


def ones(*shape):
    return np.ones(shape, "float32")


def test_feature_dropout_is_inverted():
    outputs = layers.FeatureDropout(0.2, seed=1)(ones(100, 100), training=True).numpy()
    assert set(np.unique(outputs)) == {0, 1.25}


def test_drop_head_drops_whole_heads_for_each_example_and_rescales():
    outputs = layers.DropHead(0.25, seed=1)(ones(2000, 3, 8, 2), training=True).numpy()
    heads = outputs[:, 0, :, 0]
    np.testing.assert_array_equal(outputs, np.broadcast_to(heads[:, None, :, None], outputs.shape))
    np.testing.assert_allclose(heads.sum(1), 8, rtol=1e-6)
    assert (heads == 0).mean() == pytest.approx(0.25, abs=0.015)


def test_drop_head_keeps_a_head():
    heads = layers.DropHead(0.999, seed=1)(ones(400, 1, 4, 1), training=True).numpy()[:, 0, :, 0]
    assert (heads > 0).sum(1).min() == 1
    assert (heads > 0).mean(0) == pytest.approx([0.25] * 4, abs=0.08)


def test_drop_head_draws_for_each_sentence_of_a_packed_row():
    segments = np.tile([1, 1, 2, 2], (500, 1))
    kept = layers.DropHead(0.5, seed=1)(ones(500, 4, 16, 1), segments, training=True).numpy() > 0
    assert (kept[:, 0] == kept[:, 1]).all() and (kept[:, 2] == kept[:, 3]).all()
    assert (kept[:, 1] == kept[:, 2]).mean() == pytest.approx(0.5, abs=0.03)


def test_drop_head_follows_its_schedule():
    layer = layers.DropHead(0.4, schedule=(2, 6), seed=1)
    rates = [(layer(ones(1000, 1, 16, 1), training=True).numpy() == 0).mean() for _ in range(8)]
    assert rates == pytest.approx([0.4, 0.2, 0, 0.1, 0.2, 0.3, 0.4, 0.4], abs=0.02)


def test_head_mask_zeroes_a_fixed_number_for_the_whole_batch():
    layer = layers.HeadMask(2, seed=1)
    draws = np.array([layer(ones(3, 2, 5, 1), training=True) for _ in range(200)])[..., 0]
    assert (draws == draws[:, :1, :1]).all()
    assert (draws[:, 0, 0].sum(1) == 3).all()
    assert draws[:, 0, 0].mean(0) == pytest.approx([0.6] * 5, abs=0.12)
    with pytest.raises(ValueError, match="masked_heads=5"):
        layers.HeadMask(5)(ones(1, 1, 5, 1))


def blanked(layer, ids, segments=None):
    ids = np.array(ids, "int32")
    outputs = layer(ones(*ids.shape, 2), ids, segments, training=True).numpy()
    assert set(np.unique(outputs)) <= {0, 1} and (outputs[..., 0] == outputs[..., 1]).all()
    return outputs[..., 0] == 0


def test_word_dropout_has_two_stages_and_spares_special_ids():
    dropped = blanked(layers.WordDropout(0.5, 0.2, seed=1), [[2, *[7] * 50, 3, 0]] * 1000)
    assert not dropped[:, [0, -2, -1]].any()
    assert dropped[:, 1:-2].mean() == pytest.approx(0.1, abs=0.012)
    assert (~dropped.any(1)).mean() == pytest.approx(0.5, abs=0.06)


def test_word_dropout_keeps_a_token_of_each_packed_sentence():
    ids, segments = [[2, 7, 3, 7, 8, 9, 3]] * 300, np.tile([1, 1, 1, 2, 2, 2, 2], (300, 1))
    dropped = blanked(layers.WordDropout(0, 0.99, seed=1), ids, segments)
    assert not dropped[:, 1].any()
    assert dropped[:, 3:6].sum(1).max() == 2


def test_word_dropout_draws_for_each_packed_sentence():
    segments = np.tile(np.repeat([1, 2], 10), (1000, 1))
    dropped = blanked(layers.WordDropout(0.5, 0.9, seed=1), np.full((1000, 20), 7), segments)
    agree = dropped[:, :10].any(1) == dropped[:, 10:].any(1)
    assert agree.mean() == pytest.approx(0.5, abs=0.06)


def test_word_dropout_can_drop_whole_words():
    layer = layers.WordDropout(0, 0.5, word_start_ids=[5], seed=1)
    words = blanked(layer, [[5, 6, 7] * 8] * 200).reshape(200, 8, 3)
    assert (words == words[..., :1]).all()
    assert words.mean() == pytest.approx(0.5, abs=0.05)


def test_word_dropout_counts_no_masked_position_as_the_one_that_stays():
    embedded = keras.layers.Embedding(9, 2, mask_zero=True)(np.array([[7, 0, 0, 0]] * 50))
    outputs = layers.WordDropout(0, 0.99, seed=1)(embedded, training=True)
    np.testing.assert_array_equal(outputs, embedded)
