"""The time and memory that a process has used by the end of each stage of its work."""

import resource
import time


class Stages:
    """Counts from its creation."""

    def __init__(self) -> None:
        self._start = time.perf_counter()

    def report(self, stage: str) -> None:
        """Prints one line."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        seconds = f"{time.perf_counter() - self._start:5.1f} s, {time.process_time():5.1f} s of CPU"
        print(f"{stage:10} {seconds}, peak {peak:.2f} GB", flush=True)
