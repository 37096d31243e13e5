"""What can be told of the GPUs without TensorFlow, which fixes its devices once it is asked."""

import ctypes.util
import importlib.metadata
import os
from pathlib import Path

# The driver's file, and the runtime library that TensorFlow needs beside it.
_RUNTIMES = {"/dev/nvidiactl": "cudart", "/dev/dxg": "cudart", "/dev/kfd": "amdhip64"}


def _runtimes_needed() -> list[str]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    return [runtime for driver, runtime in _RUNTIMES.items() if Path(driver).exists()]


def has_gpu_driver() -> bool:
    """Whether the machine has a GPU's driver, and the user has not hidden the GPUs."""
    return bool(_runtimes_needed())


def has_gpu_libraries() -> bool:
    """Whether it also has that GPU's runtime, from pip or from the system."""
    needed = _runtimes_needed()
    if "cudart" in needed:
        names = (package.name or "" for package in importlib.metadata.distributions())
        if any(name.replace("_", "-").startswith("nvidia-cuda-runtime") for name in names):
            return True
    return any(map(ctypes.util.find_library, needed))
