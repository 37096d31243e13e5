import os

import pytest

from keras_unidrop.utils import allocator

POOL = "TF_CPU_ALLOCATOR_USE_BFC"


@pytest.mark.parametrize(
    ("gpu", "environment", "expected"),
    [
        (False, {}, "true"),
        (False, {POOL: "false"}, "false"),
        (True, {}, None),
        (True, {"CUDA_VISIBLE_DEVICES": ""}, "true"),
    ],
)
def test_the_pool_is_only_for_a_cpu_and_the_user_decides(
    monkeypatch, tmp_path, gpu, environment, expected
):
    monkeypatch.setattr(os, "environ", dict(environment))
    monkeypatch.setattr(allocator, "_GPU_DRIVERS", [tmp_path] * gpu)
    allocator.pool_cpu_memory()
    assert os.environ.get(POOL) == expected
