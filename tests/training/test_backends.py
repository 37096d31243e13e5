"""Keras's own `fit` on JAX and PyTorch gives TensorFlow's losses, with the dropouts on."""

import json

import numpy as np
import pytest
import support
from training import other_backend


@pytest.mark.parametrize(
    ("backend", "arguments"),
    [("jax", ["data-parallel"]), pytest.param("torch", [], marks=pytest.mark.hub)],
)
def test_both_models_train_to_the_same_losses_and_resume(backend, arguments, tmp_path, eager):
    weights = {kind: other_backend.new_model(kind).get_weights() for kind in other_backend.DATA}
    for kind, arrays in weights.items():
        np.savez(tmp_path / f"{kind}.npz", *arrays)
    environment = {"KERAS_BACKEND": backend, "JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    found = json.loads(
        support.run_python(other_backend.__file__, tmp_path, *arguments, env=environment)
    )
    for kind, arrays in weights.items():
        expected = other_backend.fit(other_backend.new_model(kind, arrays), kind).history["loss"]
        assert found[kind] == pytest.approx(expected, abs=1e-3) and np.ptp(expected) > 0.05
    assert found["resumed"] == [[2, 3], 11] and found["stopped"] == [0, 1, 2]
    assert "BackupAndRestore" in found["refusal"]
