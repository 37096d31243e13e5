import os

import pytest

from keras_unidrop.utils import machine

POOL = "TF_CPU_ALLOCATOR_USE_BFC"


@pytest.mark.parametrize(
    ("runtime", "environment", "expected"),
    [
        (None, {}, "true"),
        (None, {POOL: "false"}, "false"),
        ("installed", {}, None),
        ("missing", {}, "true"),
        ("installed", {"CUDA_VISIBLE_DEVICES": ""}, "true"),
    ],
)
def test_the_pool_is_only_for_a_cpu_and_the_user_decides(
    monkeypatch, tmp_path, runtime, environment, expected
):
    monkeypatch.setattr(os, "environ", dict(environment))
    monkeypatch.setattr(machine, "_RUNTIMES", {tmp_path: runtime} if runtime else {})
    monkeypatch.setattr("ctypes.util.find_library", lambda name: name == "installed")
    machine.pool_cpu_memory()
    assert os.environ.get(POOL) == expected


def test_a_containers_limits_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    for text, limit in (("250000 100000", 2.5), ("4096", 4096), ("max 100000", float("inf"))):
        (tmp_path / "limit").write_text(text + "\n")
        assert machine.container_limit("limit") == limit
