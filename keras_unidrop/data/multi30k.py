"""Multi30k (Elliott, Frank, Sima'an and Specia, 2016): German and English image captions.

The data is for non-commercial research and education, so it is fetched and not shipped.
"""

import hashlib
import http.client
import logging
import os
import urllib.request
import uuid
from pathlib import Path

from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
_BASE_URL = f"https://raw.githubusercontent.com/multi30k/dataset/{_COMMIT}/data/task1/raw"
_STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
_SHA256 = {
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
}
_TIMEOUT_SECONDS = 30
_MAX_FILE_BYTES = 8 << 20  # Each file is under 1 MiB; a longer answer fails the checksum.


def fetch_multi30k(data_dir: str | os.PathLike[str] | None = None) -> dict[str, tuple[Path, Path]]:
    """Finds Multi30k in a folder, or downloads it once into the user's cache.

    Args:
        data_dir: A folder with `train`, `val` and `test_2016_flickr`, each as `.de` and `.en`,
            gzipped or not. Nothing is then downloaded. Without it the files come from a fixed
            commit of github.com/multi30k/dataset, are checked against their SHA-256, and are
            kept in `$XDG_CACHE_HOME/keras_unidrop/multi30k` (by default under `~/.cache`).

    Returns:
        The German and the English file for each of "train", "valid" and "test".

    Raises:
        InputError: If a file is missing from `data_dir`, or the download fails.
    """

    def locate(name: str) -> Path:
        return _cached(f"{name}.gz") if data_dir is None else _local(Path(data_dir), name)

    return {split: (locate(f"{stem}.de"), locate(f"{stem}.en")) for split, stem in _STEMS.items()}


def _local(folder: Path, name: str) -> Path:
    for path in folder / f"{name}.gz", folder / name:
        if path.is_file():
            return path
    problem = f"has neither {name}.gz nor {name}" if folder.is_dir() else "is not a folder"
    raise InputError(
        f"{folder} {problem}. Give --data-dir (data_dir= in Python) the folder data/task1/raw "
        "of github.com/multi30k/dataset."
    )


def _cached(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "keras_unidrop" / "multi30k" / name
    try:
        if not (path.is_file() and _is_intact(name, path.read_bytes())):
            _write_atomically(path, _download(name))
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"Could not download {_BASE_URL}/{name} to {path.parent}: {error}. Try again, or put "
            "the files of data/task1/raw from github.com/multi30k/dataset in a folder and pass "
            "it as --data-dir (data_dir= in Python)."
        ) from error
    return path


def _is_intact(name: str, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == _SHA256[name]


def _download(name: str) -> bytes:
    logger.info("Downloading Multi30k's %s (for non-commercial research and education).", name)
    with urllib.request.urlopen(f"{_BASE_URL}/{name}", timeout=_TIMEOUT_SECONDS) as response:
        data = response.read(_MAX_FILE_BYTES)
    if not _is_intact(name, data):
        raise OSError("what arrived has the wrong SHA-256")
    return data


def _write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
