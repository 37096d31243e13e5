"""Adversarial training."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

from keras_unidrop.training.tf_backend.second_pass import worst_shift

IDS, LABELS = np.array([[4, 5, 6, 0], [7, 8, 0, 0]], "int32"), np.array([1, 2])


def table_and_gradient(model):
    table = model.get_layer("embedding").embeddings
    with tf.GradientTape() as tape:
        losses = keras.losses.sparse_categorical_crossentropy(LABELS, model(IDS), from_logits=True)
        loss = tf.reduce_mean(losses)
    return table.numpy(), tf.convert_to_tensor(tape.gradient(loss, table.value)).numpy(), loss


@pytest.mark.parametrize("xla", [False, True])
def test_an_update_is_the_mean_of_a_plain_and_a_shifted_one(xla, tmp_path):
    # No id occurs twice, so a twin with a shifted table sees the same shifted embeddings.
    model, twin = (support.small_classifier() for _ in range(2))
    table, plain, loss = table_and_gradient(twin)
    shifted = table.copy()
    for ids in ([4, 5, 6], [7, 8]):
        length = 0.5 * np.linalg.norm(table[ids], axis=1).mean()
        shifted[ids] += length * plain[ids] / np.linalg.norm(plain[ids])
    twin.get_layer("embedding").embeddings.assign(shifted)
    _, other, higher_loss = table_and_gradient(twin)
    assert higher_loss > loss and np.abs(other - plain).max() > 1e-3

    unsmoothed = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    options = {"adversarial": 0.5, "jit_compile": xla, "run_eagerly": not xla}
    model.compile(keras.optimizers.SGD(1.0), unsmoothed, **options)
    assert model.train_on_batch(IDS, LABELS)[0] == pytest.approx(float(loss), rel=1e-5)
    np.testing.assert_allclose(
        model.get_layer("embedding").embeddings, table - (plain + other) / 2, atol=1e-5
    )
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").adversarial == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_a_rows_shift_depends_on_neither_its_neighbours_nor_the_loss_scale(seed):
    draw = np.random.default_rng(seed)
    embeddings, slope = draw.normal(size=(2, 4, 5, 3)).astype("float32")
    slope[1, 2:] = slope[3] = 0  # Padding, and a row that does not count.
    scales = np.float32(10.0 ** draw.integers(-30, 30, (4, 1, 1)))
    whole = worst_shift(tf.constant(embeddings), slope * scales, 0.5).numpy()
    alone = worst_shift(tf.constant(embeddings[1:2, :2]), slope[1:2, :2], 0.5)
    np.testing.assert_allclose(whole[1, :2], alone[0], rtol=1e-4)
    assert not whole[1, 2:].any() and not whole[3].any() and whole[[0, 2]].all()


def test_other_models_are_refused():
    for model in (support.small_model(), support.linear_model()):
        with pytest.raises(ValueError, match="`adversarial` is for a classifier"):
            model.compile("adam", "mse", adversarial=0.5)
