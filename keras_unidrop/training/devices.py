"""Finding the devices and the cluster, and the strategy that suits them."""

import functools
import json
import logging
import os
import re
from typing import Any

from keras_unidrop.errors import InputError
from keras_unidrop.utils.machine import has_gpu_driver

logger = logging.getLogger(__name__)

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
    text = str(devices).strip().lower()
    if not gpus and "cpu" not in text and has_gpu_driver():
        logger.warning(
            "This machine has a GPU that TensorFlow cannot use. For NVIDIA's, install the CUDA "
            'libraries. In a clone of keras_unidrop, run: pip install ".[gpu]"'
        )
    kind, indices = _parse(text, len(gpus))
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
        _report(kind, indices, [tf.config.experimental.get_device_details(gpu) for gpu in gpus])
        if workers > 1:
            return _workers_strategy(kind)
    except RuntimeError as error:
        raise InputError(
            f"The devices must be chosen before TensorFlow first runs anything: {error}"
        ) from error
    if len(indices) == 1:
        return tf.distribute.get_strategy()
    return _once(tf.distribute.MirroredStrategy, tuple(f"{kind}:{i}" for i in range(len(indices))))


def _report(kind: str, indices: list[int], gpu_details: list[dict[str, Any]]) -> None:
    if kind == "GPU":
        names = (f"GPU {i} ({gpu_details[i].get('device_name', 'unnamed')})" for i in indices)
        logger.info("Devices: %s.", ", ".join(names))
    elif len(indices) == 1:
        logger.info("Device: the CPU.")
    else:
        logger.warning(
            "No GPU is in use. Made %d logical CPU devices, which are no faster than one.",
            len(indices),
        )


@functools.cache
def _workers_strategy(kind: str) -> Any:
    """Left to itself, TensorFlow would send even GPUs' gradients round a ring of gRPC calls."""
    import tensorflow as tf

    ways = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(
        implementation=ways.NCCL if kind == "GPU" else ways.AUTO
    )
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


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
