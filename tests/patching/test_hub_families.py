"""`apply` on each family of keras-hub that reads text, and on ViT."""

import warnings

import hub_families
import keras
import numpy as np
import pytest
import support

import keras_unidrop as ud

pytestmark = pytest.mark.hub

# The usual run has one of each kind. `make test-slow` has the others.
USUAL = ("GPTNeoX", "Llama", "ViT")
ALONE = {
    "FD-1": {"attention": 0.3},
    "FD-2": {"activation": 0.3},
    "FD-3": {"qkv": 0.3},
    "FD-4": {"output": 0.3},
    "Residual": {"residual": 0.3},
    "DropHead": {"head": 0.5},
    "LayerDrop": {"structure": 0.999999},
    " dropout ": {"token": 0.5, "sequence_keep": 0, "data_mode": "blank"},
}
WITHOUT_ATTENTION = ("FD-1", "FD-3", "DropHead")
# docs/apply.md gives the reasons.
UNREACHED = {
    **dict.fromkeys(("FNet", "RWKV7"), WITHOUT_ATTENTION),
    **dict.fromkeys(("Gemma4", "GptOss", "Mixtral", "Qwen3Moe"), ("FD-2",)),
}
PARTLY_REACHED = ("PARSeq", "Qwen3_5", "Qwen3_5Moe", "VideoPrism")


@pytest.mark.parametrize(
    "family",
    [
        name if name in USUAL else pytest.param(name, marks=pytest.mark.slow)
        for name in hub_families.families()
    ],
)
def test_each_dropout_acts_alone_and_the_model_trains_and_is_stored(family, tmp_path):
    keras.utils.set_random_seed(1)
    model, inputs = hub_families.build(family)
    sample = inputs if family == "Moonshine" else None  # It needs thousands of time steps.
    clean, plain = np.asarray(model(inputs)), np.asarray(model(inputs, training=True))
    warnings.filterwarnings("ignore", "UniDrop did not reach")
    for name, rates in ALONE.items():
        ud.apply(model, support.NO_DROPOUT.replace(**rates), sample=sample, seed=1)
        reached, _, missed = ud.describe(model).partition("Not reached")
        acts = support.largest_change(model(inputs, training=True), plain) > 1e-4
        assert acts == (name in reached) == (name not in UNREACHED.get(family, ())), name
        assert not (acts and "lacks" in missed) or family in PARTLY_REACHED, missed

    ud.apply(model, "on", sample=sample, seed=1)
    np.testing.assert_array_equal(model(inputs), clean)
    model.compile(keras.optimizers.SGD(0.01), "mse", run_eagerly=family not in USUAL[:1])
    assert np.isfinite(model.train_on_batch(inputs, np.zeros_like(clean)))
    trained = np.asarray(model(inputs))
    assert np.isfinite(trained).all() and not np.allclose(trained, clean)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    support.assert_all_close(loaded(inputs), trained)


def test_the_manual_names_what_is_not_reached():
    manual = (support.ROOT / "docs" / "apply.md").read_text(encoding="utf-8")
    assert len(hub_families.families()) > 40
    assert all(family in manual for family in (*UNREACHED, *PARTLY_REACHED))


@pytest.mark.slow
def test_smollm2_takes_a_step_with_its_real_weights():
    from keras_hub import models

    try:
        ud.data.PretrainedTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except ud.errors.InputError as error:
        pytest.skip(f"The Hugging Face Hub cannot be reached: {error}")
    backbone = models.Backbone.from_preset("hf://HuggingFaceTB/SmolLM2-135M", dtype="float32")
    model = models.Llama3CausalLM(backbone, preprocessor=None)
    ids = np.random.default_rng(0).integers(100, 2000, (2, 9))
    inputs = {"token_ids": ids[:, :-1], "padding_mask": np.ones((2, 8), "int32")}
    clean = np.asarray(model(inputs))
    text = ud.describe(ud.apply(model, "on", protected_ids=[0, 1, 2], seed=1))
    assert "Not reached" not in text
    assert [text.count(name) for name in ("FD-1", "FD-2", "FD-3", "LayerDrop")] == [30, 30, 90, 30]
    np.testing.assert_array_equal(model(inputs), clean)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(1e-4), loss, run_eagerly=True, jit_compile=False)
    assert np.isfinite(model.train_on_batch(inputs, ids[:, 1:])[0])
    assert np.isfinite(after := np.asarray(model(inputs))).all() and not np.allclose(after, clean)
