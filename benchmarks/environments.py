"""The peers' environments, installed from the package index on first use."""

import subprocess
import sys
from pathlib import Path

_REQUIREMENTS = {
    "opennmt": ["OpenNMT-tf==2.32.0", "tensorflow==2.13.1"],
    # keras-hub 0.32 does not import on Keras 3.16.
    "keras_hub": ["keras-hub==0.32.0", "keras==3.15.1", "tensorflow==2.22.*", "jax"],
    "pytorch": ["torch==2.13.0", "numpy", "transformers", "accelerate"],
    "serving": ["tensorflow==2.20.0", "tensorflow-text==2.20.1"],  # As in TF Serving 2.20.
}

# The peers get oneDNN, which speeds them up, and the reuse of memory that we give ourselves.
PEER_SETTINGS = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


def python_of(system: str, work: Path) -> Path:
    """Returns the interpreter that runs a system. Ours runs in the present one."""
    if system not in _REQUIREMENTS:
        return Path(sys.executable)
    folder = work / "environments" / system
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        print(f"Installing {', '.join(_REQUIREMENTS[system])}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *_REQUIREMENTS[system]], check=True)
        (folder / "installed").touch()
    return python
