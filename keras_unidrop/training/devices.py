"""Finding the devices and the cluster, and the strategy that suits them."""

import functools
import json
import os
import re
from typing import Any

from keras_unidrop.errors import InputError

_MOST_LOGICAL_CPUS = 64


def find_strategy(devices: str | int = "auto") -> Any:
    """Returns the `tf.distribute.Strategy` for this machine's devices and `TF_CONFIG`'s cluster.

    Call it before anything else runs in TensorFlow, which fixes its devices on first use.

    Args:
        devices: `"auto"` for every GPU, or else the CPU. A number for so many GPUs, or on a
            machine with none so many logical CPU devices. Or names: `"cpu"`, `"gpu:0,gpu:2"`,
            `"cpu:0,cpu:1"`.
    """
    import tensorflow as tf  # The rest of `training` imports where there is none.

    gpus = tf.config.list_physical_devices("GPU")
    kind, indices = _parse(str(devices).strip().lower(), len(gpus))
    workers = count_workers()
    if workers > 1 and kind == "CPU" and len(indices) > 1:
        raise InputError("A worker of a cluster has one CPU device. Start more workers instead.")
    try:
        if gpus and (kind == "CPU" or len(indices) < len(gpus)):
            tf.config.set_visible_devices([gpus[i] for i in indices if kind == "GPU"], "GPU")
        if kind == "CPU" and len(indices) > 1:
            cpu = tf.config.list_physical_devices("CPU")[0]
            if len(tf.config.get_logical_device_configuration(cpu) or [cpu]) < len(indices):
                logical = [tf.config.LogicalDeviceConfiguration()] * len(indices)
                tf.config.set_logical_device_configuration(cpu, logical)
        if workers > 1:
            return _once(tf.distribute.MultiWorkerMirroredStrategy)
    except RuntimeError as error:
        raise InputError(
            f"The devices must be chosen before TensorFlow first runs anything: {error}"
        ) from error
    if len(indices) == 1:
        return tf.distribute.get_strategy()
    return _once(tf.distribute.MirroredStrategy, tuple(f"{kind}:{i}" for i in range(len(indices))))


@functools.cache
def _once(kind: type, *arguments: Any) -> Any:
    """Two strategies on the same devices number their all-reduces alike, and these then clash."""
    return kind(*arguments)


def _parse(text: str, gpus: int) -> tuple[str, list[int]]:
    kind = "GPU" if gpus else "CPU"
    if text == "auto":
        return kind, list(range(gpus or 1))
    if text == "cpu":
        return "CPU", [0]
    if text.isdecimal() and 0 < int(text) <= _MOST_LOGICAL_CPUS:
        indices = list(range(int(text)))
    elif re.fullmatch(r"([cg]pu):\d+(, *\1:\d+)*", text):
        kind, indices = text[:3].upper(), sorted(set(map(int, re.findall(r"\d+", text))))
    else:
        raise InputError(
            f'`devices` must be "auto", "cpu", a number from 1 to {_MOST_LOGICAL_CPUS}, or names '
            f'such as "gpu:0,gpu:1". Received: devices={text!r}'
        )
    if kind == "GPU" and indices[-1] >= gpus:
        raise InputError(f"devices={text!r} asks for GPU {indices[-1]}, but there are {gpus} GPUs.")
    return kind, indices


def count_workers() -> int:
    """Returns how many workers `TF_CONFIG` names, or 1 without it."""
    if not os.environ.get("TF_CONFIG", "").replace(" ", "").removeprefix("{}"):
        return 1
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        jobs = {job: cluster.get(job, []) for job in ("chief", "worker")}
        if set(cluster) <= set(jobs) and 0 <= int(task["index"]) < len(jobs[task["type"]]):
            return sum(map(len, jobs.values()))
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(
        'TF_CONFIG must be JSON such as {"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
        '"task": {"type": "worker", "index": 0}}, with the jobs "worker" and "chief" only and a '
        "task that is in the cluster."
    )
