"""Multi30k (Elliott, Frank, Sima'an and Specia, 2016): German and English image captions.

The data is for non-commercial research and education, so it is fetched and not shipped.
"""

import contextlib
import logging
import os
import sys
from pathlib import Path

import keras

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
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keras_unidrop"
    path, url = cache / "multi30k" / name, f"{_BASE_URL}/{name}"
    if not path.exists():
        logger.info("Multi30k's %s is for non-commercial research and education.", name)
    try:
        cache.mkdir(parents=True, exist_ok=True)  # Otherwise Keras takes a temporary folder.
        with contextlib.redirect_stdout(sys.stderr):  # Its progress bar is not a result.
            options = {"file_hash": _SHA256[name], "cache_dir": cache, "cache_subdir": "multi30k"}
            return Path(keras.utils.get_file(name, url, **options))
    except Exception as error:  # Keras raises nothing narrower.
        with contextlib.suppress(OSError):
            path.unlink()  # It leaves a file whose hash is wrong.
        raise InputError(
            f"Could not download {url} to {path.parent}: {str(error).rstrip('.')}. Try again, or "
            "put the files of data/task1/raw from github.com/multi30k/dataset in a folder and "
            "pass it as --data-dir (data_dir= in Python)."
        ) from error
