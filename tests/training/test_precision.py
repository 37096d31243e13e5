"""Training may multiply in bfloat16. The model, and all else that it does, stays float32."""

import re

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.training import precision
from keras_unidrop.training.tf_backend import bfloat16
from keras_unidrop.training.tf_backend.steps import steps_of
from keras_unidrop.utils import machine

BATCH = support.batch_of(support.random_pairs(8), 8)


@pytest.fixture
def units(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16_units", lambda: True)


def product_types(function, *arguments):
    graph = function.get_concrete_function(*arguments).graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    products = [node for node in nodes if node.op == "MatMul"]
    return {tf.as_dtype(node.attr["T"].type).name for node in products}


@pytest.mark.parametrize(
    ("asked", "width", "xla", "has_units", "expected"),
    [
        ("auto", 128, True, True, True),
        ("auto", 128, True, False, False),
        ("auto", 64, True, True, False),
        ("auto", 512, False, True, False),
        ("float32", 512, True, True, False),
        ("mixed_bfloat16", 16, False, False, True),
    ],
)
def test_auto_is_bfloat16_only_where_that_is_faster(
    monkeypatch, asked, width, xla, has_units, expected
):
    monkeypatch.setattr(precision, "has_bfloat16_units", lambda: has_units)
    assert precision.uses_bfloat16(asked, width, xla) == expected


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [([(9, 0)], True), ([(8, 0), (7, 5)], False), ([None], False)],
)
def test_with_gpus_the_oldest_decides(units, monkeypatch, capabilities, expected):
    gpus = [{"compute_capability": each} if each else {} for each in capabilities]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: gpu)
    assert precision.uses_bfloat16("auto", 512, True) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model name\t: A: B\nflags\t\t: avx2 avx512_bf16\n\nflags\t\t: avx2\n", True),
        ("flags\t\t: avx2 avx512f\n", False),
        ("Features\t: fp asimd bf16\n", False),
        (None, False),
    ],
)
def test_the_units_are_read_from_what_linux_says(monkeypatch, tmp_path, text, expected):
    monkeypatch.setattr(machine, "_CPUINFO", tmp_path / "cpuinfo")
    if text:
        (tmp_path / "cpuinfo").write_text(text)
    assert machine.has_bfloat16_units() == expected


def test_by_default_only_training_is_rounded(units):
    model = support.small_model(hidden_dim=128)
    model.compile()
    steps, batch = steps_of(model), tf.nest.map_structure(tf.constant, BATCH)
    steps.build_optimizer()
    assert product_types(steps._train, [batch]) == {"bfloat16"}
    assert product_types(steps._test, batch) == {"float32"}
    assert product_types(steps._predict, batch) == {"float32"}
    assert model.dtype_policy.name == "float32"


@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_update_in_bfloat16_is_nearly_that_in_float32(request, replicas):
    strategy = tf.distribute.get_strategy()
    if replicas == 2:
        strategy = request.getfixturevalue("two_replicas")
    changes = []
    for name in ("float32", "mixed_bfloat16"):
        with strategy.scope():
            model = support.small_model()
            model.compile(keras.optimizers.SGD(1.0), precision=name)
        start = np.concatenate([each.ravel() for each in model.get_weights()])
        model.train_on_batch(*BATCH)
        changes.append(np.concatenate([each.ravel() for each in model.get_weights()]) - start)
    error = np.linalg.norm(changes[0] - changes[1]) / np.linalg.norm(changes[0])
    assert 1e-4 < error < 0.05


def test_a_named_precision_is_saved_with_the_model(tmp_path):
    model = support.small_classifier()
    model.compile(precision="float32")
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").precision == "float32"
    plain_copy(model).save(tmp_path / "copy.keras")
    assert not keras.saving.load_model(tmp_path / "copy.keras").compiled


@pytest.mark.parametrize(
    ("dtype", "asked", "cause"),
    [
        ("float32", "bfloat16", "precision"),
        ("mixed_float16", "mixed_bfloat16", "dtype policy is 'mixed_float16'"),
        ("mixed_bfloat16", "float32", "dtype policy is 'mixed_bfloat16'"),
    ],
)
def test_a_precision_that_would_be_ignored_is_refused(dtype, asked, cause):
    with pytest.raises(ValueError, match=cause):
        support.small_model(dtype=dtype).compile(precision=asked)


@pytest.mark.skipif(not machine.has_bfloat16_units(), reason="XLA then multiplies in float32")
def test_xla_gives_every_linear_map_and_gradient_to_its_fast_kernel():
    """Any other product would be in float32, or, in bfloat16, forty times slower."""
    sizes = {"hidden_dim": 128, "intermediate_dim": 256}
    model = support.small_model(200, **sizes, num_encoder_layers=1, num_decoder_layers=1)
    model.compile()
    batch = tf.nest.map_structure(tf.constant, support.batch_of(support.random_pairs(32), 8))
    program = steps_of(model)._gradient_sums.experimental_get_compiler_ir(batch)("optimized_hlo")
    of_matrices = r"= (\w+)\[\d+,\d+\]\S* dot\("
    fused, _, entry = program.partition("ENTRY")
    assert not re.findall(of_matrices, entry)
    assert re.findall(of_matrices, fused).count("bf16") >= 3 * 16


@pytest.mark.parametrize("widths", [(3, 5), (5, 3)])
def test_our_product_has_the_usual_gradients(widths):
    generator = np.random.default_rng(0)
    rows, kernel, upstream = (
        tf.constant(generator.integers(-4, 5, shape), tf.bfloat16)
        for shape in ((7, widths[0]), widths, (7, widths[1]))
    )

    def gradients(matmul):
        with tf.GradientTape() as tape:
            tape.watch([rows, kernel])
            product = matmul(rows, kernel)
        return [product, *tape.gradient(product, [rows, kernel], upstream)]

    found = tf.function(lambda: gradients(bfloat16.matmul), jit_compile=True)()
    assert all(map(np.array_equal, found, gradients(tf.matmul)))
