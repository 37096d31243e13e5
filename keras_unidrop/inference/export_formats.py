"""The formats that a model can be exported in. Exporting and loading both go by this table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from keras_unidrop.errors import InputError
from keras_unidrop.inference import from_ctranslate2, from_saved_model
from keras_unidrop.utils import checks


class ExportFormat(NamedTuple):
    """One format.

    Attributes:
        kinds: The kinds of model that it holds.
        quantizations: The names of the ways in which it can shrink the weights.
        write: Takes a path, a float32 `Translator` or `Classifier`, a quantization or `None`, and
            whether to check the result. Returns the new folder.
        find: Returns the export in a folder, or `None` if that holds none of this format.
        open: Opens what `find` returned.
    """

    kinds: tuple[str, ...]
    quantizations: tuple[str, ...]
    write: Callable[[Path, Any, str | None, bool], Path]
    find: Callable[[Path], Path | None]
    open: Callable[[Path], Any]


EXPORT_FORMATS = {
    "saved_model": ExportFormat(
        tuple(from_saved_model.CLASSES),
        (),
        from_saved_model.write,
        from_saved_model.find,
        from_saved_model.open_export,
    ),
    "ctranslate2": ExportFormat(
        ("translator",),
        ("int8",),
        from_ctranslate2.write,
        from_ctranslate2.find,
        from_ctranslate2.CTranslate2Translator,
    ),
}


def get_export_format(name: str, kind: str, quantization: str | None = None) -> ExportFormat:
    """Returns a format, if it holds this kind of model and has this quantization."""
    chosen = EXPORT_FORMATS[checks.check_choice("format", name, EXPORT_FORMATS)]
    if kind not in chosen.kinds:
        raise InputError(f"The model is a {kind}. {name} is for {'s and '.join(chosen.kinds)}s.")
    if quantization is not None and not chosen.quantizations:
        able = ", ".join(other for other, each in EXPORT_FORMATS.items() if each.quantizations)
        raise InputError(f"Only the format {able} takes a `quantization`.")
    if quantization is not None:
        checks.check_choice("quantization", quantization, chosen.quantizations)
    return chosen
