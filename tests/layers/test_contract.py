"""What every public layer must do."""

import keras
import numpy as np
import pytest

import keras_unidrop as ud
from keras_unidrop import layers

SEQUENCE, HEADS = (4, 6, 8), (4, 6, 4, 2)
NOISY = {"attention_dropout": 0.2, "qkv_dropout": 0.2, "head_dropout": 0.2, "seed": 1}
BLOCK = {**NOISY, "dropout": 0.2, "activation_dropout": 0.2, "head_schedule": (5, 50)}

# name: (maker, input shape, whether it draws noise)
CASES = {
    "FeatureDropout": (lambda **k: layers.FeatureDropout(0.5, seed=1, **k), SEQUENCE, True),
    "LayerDrop": (
        lambda **k: layers.LayerDrop(layers.TransformerEncoder(8, 2, **BLOCK, **k), 0.2, 1, **k),
        SEQUENCE,
        True,
    ),
    "DropHead": (lambda **k: layers.DropHead(0.5, (50, 99), seed=1, **k), HEADS, True),
    "HeadMask": (lambda **k: layers.HeadMask(2, seed=1, **k), HEADS, True),
    "WordDropout": (lambda **k: layers.WordDropout(0.1, 0.5, seed=1, **k), SEQUENCE, True),
    "MultiHeadAttention": (lambda **k: layers.MultiHeadAttention(2, **NOISY, **k), SEQUENCE, True),
    "FeedForward": (
        lambda **k: layers.FeedForward(8, activation="gelu", activation_dropout=0.5, seed=1, **k),
        SEQUENCE,
        True,
    ),
    "TransformerEncoder": (
        lambda **k: layers.TransformerEncoder(8, 2, **BLOCK, **k),
        SEQUENCE,
        True,
    ),
    "TransformerDecoder": (
        lambda **k: layers.TransformerDecoder(8, 2, normalize_first=True, **BLOCK, **k),
        SEQUENCE,
        True,
    ),
    "PositionEmbedding": (lambda **k: layers.PositionEmbedding(learned=True, **k), SEQUENCE, False),
    "TiedEmbedding": (lambda **k: layers.TiedEmbedding(10, 8, seed=1, **k), (4, 6), False),
}
each_layer = pytest.mark.parametrize("name", CASES)


def example(name):
    shape = CASES[name][1]
    generator = np.random.default_rng(0)
    if len(shape) == 2:
        return generator.integers(1, 10, shape).astype("int32")
    return generator.normal(size=shape).astype("float32")


def in_a_model(name, **options):
    data = example(name)
    inputs = keras.Input((None, *data.shape[2:]), dtype=data.dtype.name)
    return keras.Model(inputs, keras.layers.Dense(1)(CASES[name][0](**options)(inputs))), data


def test_every_public_layer_is_here():
    assert set(CASES) == set(ud.layers.__all__)


@each_layer
def test_the_config_round_trips(name):
    layer = CASES[name][0]()
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    assert type(copy) is type(layer)
    assert copy.get_config() == layer.get_config()


@each_layer
def test_it_is_noisy_in_training_only(name):
    layer, data = CASES[name][0](), example(name)
    trained = {np.asarray(layer(data, training=True)).tobytes() for _ in range(4)}
    assert (len(trained) > 1) == CASES[name][2]
    np.testing.assert_array_equal(layer(data), layer(data, training=False))


@each_layer
@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_symbolic_and_real_calls_agree_under_each_policy(name, policy):
    layer, data = CASES[name][0](dtype=policy), example(name)
    symbolic = layer(keras.KerasTensor(data.shape, data.dtype.name))
    real = layer(data, training=True)
    assert tuple(real.shape) == symbolic.shape
    assert real.dtype.name == symbolic.dtype == policy.removeprefix("mixed_")
    assert np.isfinite(keras.ops.cast(real, "float32")).all()


@each_layer
def test_it_fits_in_a_stock_model_under_xla_and_is_saved_with_its_noise(name, tmp_path):
    model, data = in_a_model(name)
    model.compile(keras.optimizers.SGD(0.02), "mse", jit_compile=True)
    labels = np.ones(model(data).shape, "float32")
    before = np.square(model(data) - labels).mean()
    model.fit(data, labels, epochs=10, verbose=0)
    assert np.square(model(data) - labels).mean() < before
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for training in (False, True):
        np.testing.assert_array_equal(
            loaded(data, training=training), model(data, training=training)
        )


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][1] == SEQUENCE])
def test_masked_positions_change_nothing_and_the_mask_passes(name, policy):
    embedding = keras.layers.Embedding(10, 8, mask_zero=True, dtype=policy)
    layer = CASES[name][0](dtype=policy)
    short = layer(embedding(np.array([[5, 6, 7]])))
    long = layer(embedding(np.array([[0, 5, 6, 7, 0]])))
    np.testing.assert_array_equal(long._keras_mask, [[False, True, True, True, False]])
    short, long = (keras.ops.cast(outputs, "float32") for outputs in (short, long))
    np.testing.assert_allclose(long[:, 1:4], short, atol=1e-5 if policy == "float32" else 0.03)


@pytest.mark.parametrize("rate", [-0.1, 1.5, float("nan")])
@pytest.mark.parametrize(
    ("make", "argument"),
    [
        (layers.FeatureDropout, "rate"),
        (layers.DropHead, "rate"),
        (layers.HeadMask, "masked_heads"),
        (layers.WordDropout, "token"),
        (layers.WordDropout, "sequence_keep"),
        (lambda rate: layers.LayerDrop(keras.layers.Identity(), rate), "rate"),
        (lambda **k: layers.MultiHeadAttention(2, **k), "qkv_dropout"),
        (lambda **k: layers.FeedForward(8, **k), "activation_dropout"),
        (lambda **k: layers.TransformerEncoder(8, 2, **k), "dropout"),
        (lambda **k: layers.TransformerDecoder(8, 2, **k), "attention_dropout"),
    ],
)
def test_a_bad_rate_names_its_argument(make, argument, rate):
    with pytest.raises(ValueError, match=f"`{argument}`"):
        make(**{argument: rate})


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="num_heads=3"):
        layers.TransformerEncoder(8, 3)(keras.Input((5, 8)))
