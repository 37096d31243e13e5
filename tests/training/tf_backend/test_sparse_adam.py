"""A large table that is only looked up in gets dense Adam's updates, without a dense gradient."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.training.optimizer import adam
from keras_unidrop.training.tf_backend import sparse_adam
from keras_unidrop.training.tf_backend.steps import steps_of
from keras_unidrop.training.tf_backend.update import apply_fused

ROWS = 1100  # Two blocks and a part of one.


def test_the_updates_are_those_of_dense_adam_however_many_rows_have_moved():
    def built():
        table = keras.Variable(np.random.default_rng(0).normal(size=(ROWS, 3)), dtype="float32")
        optimizer = adam(0.1, 2, weight_decay=0.5, clip_norm=1.0)
        optimizer.build([table])
        return optimizer, table

    (ours, table), (theirs, expected) = built(), built()

    @tf.function(jit_compile=True)
    def update(values, ids, count):
        sums = sparse_adam.row_sums(tf.IndexedSlices(values, ids), table.value)
        apply_fused(ours, [table], [sums], count)

    generator = np.random.default_rng(1)
    # Ids repeat, rows come back after a pause, and in the end all have moved.
    steps = [(0, 5, 1), (1090, ROWS, 1), (0, 600, np.nan), (0, 600, 9), (3, 4, 1), (0, ROWS, 1)]
    for first, end, scale in [*steps, (0, 2, 0.1)]:
        ids = np.resize(np.arange(first, end), 2048)
        values = (scale * generator.normal(size=(len(ids), 3))).astype("float32")
        values[ids == 4, 0] = 0  # One column does not tell whether a row has moved.
        ids[:2] = ROWS, -1  # These count for nothing.
        update(values, ids, tf.constant(2.0))
        if np.isfinite(scale):
            theirs.apply([tf.math.unsorted_segment_sum(values[2:], ids[2:], ROWS) / 2], [expected])
        support.assert_all_close([table, *ours.variables], [expected, *theirs.variables], 1e-5)


def classifier(**options):
    sizes = {"num_encoder_layers": 1, "hidden_dim": 8, "intermediate_dim": 8, "num_heads": 1}
    model = ud.models.TransformerClassifier(20_000, 2, **sizes, unidrop="off", seed=1)
    model.compile(**{"optimizer": keras.optimizers.AdamW(0.01, epsilon=1e-4), **options})
    return model


def batches():
    ids = np.random.default_rng(0).integers(4, 20_000, (3, 4, 6), "int32")
    return [(ids[i, :, :width], np.array([0, 1, 1, 0])) for i, width in enumerate((6, 6, 3))]


def takes_rows(model):
    sums = steps_of(model)._gradient_sums(tf.nest.map_structure(tf.constant, batches()[0]))
    return sum(isinstance(each, sparse_adam.RowSums) for each in sums)


def test_fit_learns_what_it_learns_with_the_optimizer_of_keras():
    models = classifier(jit_compile=True), classifier(run_eagerly=True)
    for model in models:
        model.fit(iter(batches()), verbose=0)
    support.assert_all_close(*(model.get_weights() for model in models), 1e-4)
    assert takes_rows(models[0]) == 1


@pytest.mark.parametrize(
    "options", [{"accumulation_steps": 2}, {"optimizer": "sgd"}, {"adversarial": 0.5}]
)
def test_other_updates_get_whole_gradients(options):
    model = classifier(jit_compile=True, **options)
    steps_of(model).build(batches()[0])
    steps_of(model).build_optimizer()
    traced = steps_of(model)._gradient_sums.get_concrete_function(
        tf.nest.map_structure(tf.constant, batches()[0])
    )
    assert all(map(tf.is_tensor, traced.structured_outputs))


def test_a_users_model_may_look_up_as_many_rows_as_its_data_decides():
    class Distinct(ud.training.TrainerMixin, keras.Model):
        def __init__(self):
            super().__init__()
            self.table = keras.layers.Embedding(20_000, 1, embeddings_initializer="zeros")
            self.table.build()

        def call(self, ids):
            distinct, places = tf.unique(tf.reshape(ids, [-1]))
            return tf.reshape(tf.gather(self.table(distinct), places), tf.shape(ids))

    model = Distinct()
    model.compile("adam", "mse", jit_compile=True)
    model.fit(np.array([[5, 7, 5]], "int32"), np.ones((1, 3)), verbose=0)
    assert np.flatnonzero(model.table.embeddings).tolist() == [5, 7]
