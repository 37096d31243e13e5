"""Has the process reuse its memory, on a machine that computes on the CPU.

By default each large buffer goes back to the system when it is freed, so every step faults all the
pages of XLA's workspace in again. docs/speed.md has what that costs.
"""

import ctypes
import os
import platform

from keras_unidrop.utils.gpus import has_gpu_libraries

_POOL = "TF_CPU_ALLOCATOR_USE_BFC"
# glibc's M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, at the most that it raises them to by itself.
_MALLOC_THRESHOLDS = {-3: 32 << 20, -1: 64 << 20}


def pool_cpu_memory() -> None:
    """Switches TensorFlow's pooling allocator on, unless the user has chosen or may use a GPU.

    TensorFlow reads the choice when it first runs anything, and from the environment only.
    """
    if _POOL in os.environ or has_gpu_libraries() or not hasattr(os, "sysconf"):
        return
    os.environ[_POOL] = "true"
    # The pool's own limit is 64 GiB, whatever the machine has.
    megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(max(megabytes, 1 << 16)))


def keep_freed_memory() -> None:
    """Does the same for the scratch buffers of XLA's kernels, which come from `malloc`.

    Reading any `Dataset.from_generator` makes TensorFlow fix both thresholds at 128 kB.
    """
    if os.environ.get(_POOL) == "true" and platform.libc_ver()[0] == "glibc":
        for parameter, size in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(parameter, size)
