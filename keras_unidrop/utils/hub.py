"""The files of a pretrained model, from a local folder or the Hugging Face Hub."""

import json
import re
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.utils.files import PathLike


def missing_extra() -> MissingExtraError:
    """Returns the error for a library of the `pretrained` extra that does not import."""
    return MissingExtraError("A pretrained encoder", "pretrained")


def find_file(source: PathLike, name: str) -> Path | None:
    """Returns one file of the model, downloaded if need be, or `None` if it has no such file."""
    if Path(source).is_dir():
        return Path(source, name) if Path(source, name).is_file() else None
    if not isinstance(source, str) or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source):
        raise InputError(f"{source} is neither a folder nor a name on the Hugging Face Hub.")
    try:
        import huggingface_hub
        from huggingface_hub import errors
    except ImportError:
        raise missing_extra() from None
    try:
        return Path(huggingface_hub.hf_hub_download(source, name))
    except Exception as error:  # Its HTTP client's errors have no common base with its own.
        is_offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not is_offline:
            return None
        raise InputError(
            f"{source} is not a folder, and its {name} could not be fetched from the Hugging "
            f"Face Hub: {str(error).strip().splitlines()[0]}"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    """Reads one of a model's JSON files."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object.")
    return content
