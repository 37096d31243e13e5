"""The machine's cores, GPUs and memory, as far as they can be told and set without TensorFlow."""

import collections
import ctypes
import ctypes.util
import importlib.metadata
import math
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_MOST_THREADS = 16  # Each holds an item in memory.

# The driver's file, and the runtime library that TensorFlow needs beside it.
_RUNTIMES = {"/dev/nvidiactl": "cudart", "/dev/dxg": "cudart", "/dev/kfd": "amdhip64"}

_CGROUP, _CPUINFO = Path("/sys/fs/cgroup"), Path("/proc/cpuinfo")

_POOL = "TF_CPU_ALLOCATOR_USE_BFC"
# glibc's M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, at the most that it raises them to by itself.
_MALLOC_THRESHOLDS = {-3: 32 << 20, -1: 64 << 20}


def usable_cores() -> list[int]:
    """Returns the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def processor_facts() -> dict[str, str]:
    """Returns what Linux says of the first core, such as its "model name" and its "flags"."""
    text = _CPUINFO.read_text(errors="replace") if _CPUINFO.exists() else ""
    lines = (line.partition(":") for line in text.partition("\n\n")[0].splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}


def has_bfloat16_units() -> bool:
    """Whether it is an x86 processor that multiplies in bfloat16, as recent Xeons and EPYCs do."""
    return "avx512_bf16" in processor_facts().get("flags", "").split()


def container_limit(name: str) -> float:
    """Reads a limit of cgroup v2: bytes, or a quota and its period."""
    try:
        limit, *period = map(float, (_CGROUP / name).read_text().split())
    except (OSError, ValueError):  # No container, or "max".
        return math.inf
    return limit / math.prod(period)


def total_memory() -> float:
    """Returns the bytes that this machine, or container, has."""
    if not hasattr(os, "sysconf"):  # Windows.
        return math.inf
    return min(
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), container_limit("memory.max")
    )


def map_on_threads(
    function: Callable[[_In], _Out], items: Iterable[_In], threads: int = 0, ahead: int = 0
) -> Iterator[_Out]:
    """`map` for work that mostly runs outside Python.

    By default it has a thread for each core, and reads as many items ahead as it has threads.
    """
    threads = threads or min(len(usable_cores()), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        running: collections.deque[Future[_Out]] = collections.deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > (ahead or threads):
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _runtimes_needed() -> list[str]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    return [runtime for driver, runtime in _RUNTIMES.items() if Path(driver).exists()]


def has_gpu_driver() -> bool:
    """Whether the machine has a GPU's driver, and the user has not hidden the GPUs.

    TensorFlow is not asked, as that would fix its devices.
    """
    return bool(_runtimes_needed())


def has_gpu_libraries() -> bool:
    """Whether it also has that GPU's runtime, from pip or from the system."""
    needed = _runtimes_needed()
    if "cudart" in needed:
        names = (package.name or "" for package in importlib.metadata.distributions())
        if any(name.replace("_", "-").startswith("nvidia-cuda-runtime") for name in names):
            return True
    return any(map(ctypes.util.find_library, needed))


def pool_cpu_memory() -> None:
    """Switches TensorFlow's pooling allocator on, unless the user has chosen or may use a GPU.

    By default each large buffer goes back to the system when it is freed, so every step faults all
    the pages of XLA's workspace in again. docs/speed.md has what that costs.

    TensorFlow reads the choice when it first runs anything, and from the environment only.
    """
    if _POOL in os.environ or has_gpu_libraries() or not hasattr(os, "sysconf"):
        return
    os.environ[_POOL] = "true"
    # The pool's own limit is 64 GiB, whatever the machine has.
    megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(max(megabytes, 1 << 16)))


def keep_freed_memory() -> None:
    """Has `malloc` keep the scratch buffers of XLA's kernels for reuse, where the pool is on.

    Reading any `Dataset.from_generator` makes TensorFlow fix both thresholds at 128 kB.
    """
    if os.environ.get(_POOL) == "true" and platform.libc_ver()[0] == "glibc":
        for parameter, size in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(parameter, size)
