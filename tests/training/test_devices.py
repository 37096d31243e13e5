"""What is said and asked for on GPUs. These are mocks: no GPU takes part."""

import logging

import pytest
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.training import devices


def test_logical_devices_and_an_unusable_gpu_are_reported(monkeypatch, caplog):
    monkeypatch.setattr(devices, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(tf.config, "list_physical_devices", only_cpus(tf.config))
    ud.training.find_strategy(2)
    assert "Made 2 logical CPU devices" in caplog.text and '".[gpu]"' in caplog.text
    caplog.clear()
    ud.training.find_strategy("cpu")
    assert "GPU" not in caplog.text


def only_cpus(config):
    cpus = config.list_physical_devices("CPU")
    return lambda kind: cpus if kind == "CPU" else []


@pytest.mark.parametrize(("gpus", "way"), [(2, "NCCL"), (0, "AUTO")])
def test_workers_ask_for_nccl_and_name_their_gpus(monkeypatch, caplog, gpus, way):
    monkeypatch.setattr(devices, "count_workers", lambda: 2)
    monkeypatch.setattr(devices, "_workers_strategy", devices._workers_strategy.__wrapped__)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["X9"] * gpus)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda g: {"device_name": g})
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", dict)
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        assert ud.training.find_strategy()["communication_options"].implementation.name == way
    assert ("GPU 0 (X9), GPU 1 (X9)" in caplog.text) == bool(gpus)
