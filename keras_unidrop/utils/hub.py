"""The files of a pretrained model, from a local folder or the Hugging Face Hub."""

import json
import re
from http import HTTPStatus
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.utils.files import PathLike

_NAME = re.compile(r"(?P<model>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?")


def missing_extra() -> MissingExtraError:
    """Returns the error for a library of the `pretrained` extra that does not import."""
    return MissingExtraError("A pretrained encoder", "pretrained")


def find_file(source: PathLike, name: str) -> Path | None:
    """Returns one file of the model, downloaded if need be, or `None` if it has no such file.

    A name on the Hub may end in `@` and a branch, tag or commit.
    """
    if Path(source).is_dir():
        return Path(source, name) if Path(source, name).is_file() else None
    found = _NAME.fullmatch(source) if isinstance(source, str) else None
    if found is None:
        raise InputError(f"{source} is neither a folder nor a name on the Hugging Face Hub.")
    try:
        import huggingface_hub
        from huggingface_hub import errors
    except ImportError:
        raise missing_extra() from None
    model, revision = found["model"], found["revision"]
    try:
        return Path(huggingface_hub.hf_hub_download(model, name, revision=revision))
    except Exception as error:  # Its HTTP client's errors have no common base with its own.
        is_unanswered = isinstance(error, errors.LocalEntryNotFoundError)
        # A mirror's 404 lacks the Hub's own error code, so the client reports it as an outage.
        is_missing = not is_unanswered or _status(error) == HTTPStatus.NOT_FOUND
        if isinstance(error, errors.EntryNotFoundError) and is_missing:
            return None
        # Offline, a cached model is what the cache holds of it.
        config = huggingface_hub.try_to_load_from_cache(model, "config.json", revision=revision)
        if is_unanswered and isinstance(config, str) and _status(error) is None:
            return None
        raise InputError(
            f"{source} is not a folder, and its {name} could not be fetched from the Hugging "
            f"Face Hub: {_cause(error)}"
        ) from error


def _status(error: BaseException) -> int | None:
    """Returns the HTTP status behind an error, if the Hub answered at all."""
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((each.status_code for each in responses if each is not None), None)


def _cause(error: Exception) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on its page, and set HF_TOKEN."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such model. Check the name, or for a private one set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such branch, tag or commit."
    if _status(error) == HTTPStatus.TOO_MANY_REQUESTS:
        return "the Hub is limiting requests (429). Try again later, or set HF_TOKEN."
    return str(error).strip().splitlines()[0]


def read_json(path: Path) -> dict[str, Any]:
    """Reads one of a model's JSON files."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object.")
    return content
