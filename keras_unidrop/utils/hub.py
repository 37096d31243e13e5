"""The files of a pretrained model, from a local folder or the Hugging Face Hub."""

import contextlib
import json
import re
from http import HTTPStatus
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.utils.files import PathLike

_NAME = re.compile(r"(?P<model>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?")
_CONVERTING_BOT = "SFconvertbot"


def missing_extra() -> MissingExtraError:
    """Returns the error for a library of the `pretrained` extra that does not import."""
    return MissingExtraError("A pretrained model", "pretrained")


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


def is_model(source: PathLike) -> bool:
    """Whether what was given for a run is rather a Hugging Face model: a folder, or OWNER/NAME.

    A mistyped path in a folder that exists is not sent to the Hub.
    """
    if Path(source).exists():
        return (
            "model_type" in read_settings(source, "config.json") if Path(source).is_dir() else False
        )
    found = _NAME.fullmatch(source) if isinstance(source, str) else None
    return bool(found and "/" in found["model"] and not Path(Path(source).parts[0]).exists())


def config_file(source: PathLike) -> Path:
    """Returns the file that every model has."""
    if path := find_file(source, "config.json"):
        return path
    raise InputError(f"{source} has no config.json. Is it the name of a Hugging Face model?")


def read_settings(source: PathLike, *names: str) -> dict[str, Any]:
    """Merges those of these JSON files that the model has. A later one's values count more."""
    files = (read_json(path) for name in names if (path := find_file(source, name)))
    return {key: value for content in files for key, value in content.items()}


def generation_settings(source: PathLike) -> dict[str, Any]:
    """Returns a translator's config, with what it says about decoding."""
    config_file(source)
    files = (read_settings(source, name) for name in ("config.json", "generation_config.json"))
    return {key: value for content in files for key, value in content.items() if value is not None}


def special_ids(source: PathLike) -> tuple[int, int, int]:
    """Returns a translator's padding id, the id that starts its decoder, and its end id."""
    settings = generation_settings(source)
    padding, end = settings.get("pad_token_id"), settings.get("eos_token_id")
    end = end[0] if isinstance(end, list) and len(end) == 1 else end
    if not (isinstance(padding, int) and isinstance(end, int)) or padding == end:
        raise InputError(f"{source} must name a pad_token_id, and one other id as eos_token_id.")
    return padding, settings.get("decoder_start_token_id", padding), end


def weights_files(source: PathLike) -> list[Path]:
    """Returns the safetensors file, or the shards that its index lists."""
    if path := find_file(source, "model.safetensors"):
        return [path]
    index = find_file(source, "model.safetensors.index.json")
    if index is None:
        raise InputError(
            f"{source} has no model.safetensors, or none in the cache if you are offline. Pickled "
            "weights, such as pytorch_model.bin, can run code when they load, and are not read."
            + _converted_revision(source)
        )
    shards = read_json(index).get("weight_map")
    if not shards or not isinstance(shards, dict):
        raise InputError(f"{index} has no weight_map.")
    paths = []
    for name in sorted(set(map(str, shards.values()))):
        path = find_file(source, name) if Path(name).name == name else None
        if path is None:
            raise InputError(f"{index} lists {name}, which is not beside it.")
        paths.append(path)
    return paths


def _converted_revision(source: PathLike) -> str:
    """Names the pull request in which the Hub's own bot has converted the weights.

    Anyone may open one, and it may be older than the model, so the user chooses to load it.
    """
    if Path(source).is_dir():
        return ""
    import huggingface_hub

    model = str(source).partition("@")[0]
    with contextlib.suppress(Exception):  # Whatever fails here, the refusal still stands.
        for each in huggingface_hub.get_repo_discussions(model, author=_CONVERTING_BOT):
            if each.is_pull_request and each.author == _CONVERTING_BOT:
                return f" The Hub has converted them: name the model as {model}@refs/pr/{each.num}."
    return f" If one of its pull requests adds that file, name it as {model}@refs/pr/NUMBER."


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
