"""The masks are independent. Each bound is 4.5 standard errors."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop import layers
from keras_unidrop.dropout import noise

SHAPE = (64, 32, 128)
BOUND = 4.5 / np.sqrt(np.prod(SHAPE))


def correlation(first, second):
    return abs(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def draw(layer, steps, xla):
    call = tf.function(lambda x: layer(x, training=True), jit_compile=xla)
    return [call(tf.ones(SHAPE)).numpy() == 0 for _ in range(steps)]


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_masks_are_independent_across_sites_steps_seeds_and_neighbours(rate, xla):
    sites = []
    for seed in (1, 2):
        attention = layers.MultiHeadAttention(2, qkv_dropout=rate, seed=seed)
        sites += [attention.drop_queries, attention.drop_keys, layers.FeatureDropout(rate, seed)]
    masks = [mask for site in sites for mask in draw(site, 3, xla)]
    for first, second in itertools.combinations(masks, 2):
        assert correlation(first, second) < BOUND
    for mask in masks:
        assert abs(mask.mean() - rate) < BOUND * np.sqrt(rate * (1 - rate))
        for lag in (1, 2, 3, 128, 4096):
            assert correlation(mask, np.roll(mask, lag)) < BOUND


def test_no_step_repeats_another_at_any_shift():
    first, second = (m.ravel() - 0.5 for m in draw(layers.FeatureDropout(0.5, seed=1), 2, False))
    shifts = np.fft.irfft(np.fft.rfft(first) * np.fft.rfft(second).conj()) / (first @ first)
    assert np.abs(shifts).max() < 1.3 * BOUND


def test_one_element_is_independent_from_step_to_step():
    layer = layers.FeatureDropout(0.5, seed=1)
    call = tf.function(lambda: layer(tf.ones(1), training=True))
    series = np.array([call().numpy()[0] == 0 for _ in range(4000)])
    assert abs(series.mean() - 0.5) < 4.5 * 0.5 / np.sqrt(4000)
    assert correlation(series[1:], series[:-1]) < 4.5 / np.sqrt(4000)


def test_a_seed_gives_the_same_masks_with_and_without_xla():
    plain, compiled = (draw(layers.FeatureDropout(0.3, seed=7), 2, xla) for xla in (False, True))
    np.testing.assert_array_equal(plain, compiled)


def test_unseeded_layers_differ():
    first, second = (draw(layers.FeatureDropout(0.5), 1, False)[0] for _ in range(2))
    assert 0.4 < (first != second).mean() < 0.6


@given(st.lists(st.integers(0, 5), max_size=4), st.lists(st.integers(0, 2**32 - 1), min_size=2))
def test_an_elements_bits_are_those_of_its_index(shape, key):
    key, shape = tf.unstack(tf.constant(key[:2], tf.uint32)), tuple(shape)
    index = np.arange(np.prod(shape, dtype=int), dtype="int32").reshape(shape)
    np.testing.assert_array_equal(noise.element_bits(key, shape), noise.random_bits(key, index))


def test_a_compiled_mask_holds_no_constant_of_its_size():
    layer = layers.FeatureDropout(0.1)
    call = tf.function(lambda x: layer(x, training=True), jit_compile=True)
    program = call.experimental_get_compiler_ir(tf.ones(SHAPE))("hlo")
    lines = [line for line in program.splitlines() if "= u32[64,32,128]" in line]
    assert lines
    assert not [line for line in lines if " constant(" in line]
