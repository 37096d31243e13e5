"""Two real processes on loopback."""

import json
import signal
import socket

import pytest
import support
import tensorflow as tf
from training.tf_backend import worker

import keras_unidrop as ud


def start_workers(arguments_of):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in (0, 1)
    ]
    return [
        support.start_python(*arguments_of(i), env={"TF_CONFIG": c}) for i, c in enumerate(configs)
    ]


def finish_all(processes, status=0):
    try:
        return [support.finish(process, status) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_workers_resume_after_one_is_killed_and_give_one_devices_result(tmp_path):
    chief, other = start_workers(lambda _: (worker.__file__, tmp_path, 5))
    try:
        support.finish(other, -signal.SIGKILL)
    finally:
        chief.kill()
        chief.communicate()

    outputs = finish_all(start_workers(lambda _: (worker.__file__, tmp_path)))
    first, second = (json.loads(out) for out, _ in outputs)
    assert first == second
    assert first["epochs"] == [1, 2, 3]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chief.keras", "worker0"]

    alone = worker.build(tf.distribute.get_strategy())
    history = worker.fit(alone).history
    support.assert_all_close(first["weights"], alone.get_weights())
    support.assert_all_close(first["predictions"], alone(worker.INPUTS))
    for name in ("loss", "val_loss"):
        assert first["history"][name] == pytest.approx(history[name][1:], rel=1e-5)
    for name in ("fewest", "most"):  # Each example came exactly once.
        assert first["history"][name][1:] == first["history"][f"val_{name}"][1:] == [1, 1]
        assert first["uneven"][name] == [1]
    assert "different batches" in first["refusal"]


@pytest.mark.slow
def test_the_command_line_finds_the_cluster_and_a_signal_stops_both(tmp_path):
    source, target = support.write_pairs(tmp_path, support.PAIRS * 3)
    (tmp_path / "small.yaml").write_text(json.dumps({"model": support.SMALL}))
    flags = (
        *("-m", "keras_unidrop", "train", "--config", tmp_path / "small.yaml"),
        *("--source", source, "--target", target, "--batch-tokens", 128, "--validate-every", 5),
    )
    chief, other = start_workers(lambda i: (*flags, "--minutes", 3, "--out", tmp_path / f"run{i}"))
    try:
        assert any(line.startswith("Step 10:") for line in chief.stderr)
        other.send_signal(signal.SIGTERM)
    finally:
        logs = finish_all([chief, other], 128 + signal.SIGTERM)
    assert "The same command resumes" in logs[0][1]
    assert not (tmp_path / "run1").exists()
    assert ud.load(tmp_path / "run0").model.count_params() > 0


@pytest.mark.parametrize(
    "config", ["{", '{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}']
)
def test_a_bad_tf_config_is_explained(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(ValueError, match="TF_CONFIG must be"):
        ud.training.find_strategy()


def test_devices_are_found_or_named():
    assert ud.training.find_strategy("cpu").num_replicas_in_sync == 1
    assert ud.training.find_strategy("cpu:0,cpu:1").num_replicas_in_sync == 2
    for devices, message in [("gpu:63", "GPU 63"), (0, "devices='0'"), ("tpu", "devices='tpu'")]:
        with pytest.raises(ValueError, match=message):
            ud.training.find_strategy(devices)
