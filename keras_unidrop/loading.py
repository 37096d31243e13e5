"""Opening whatever the package has stored."""

from pathlib import Path

from keras_unidrop import run_folder
from keras_unidrop.errors import InputError
from keras_unidrop.export import saved_model
from keras_unidrop.exported_translator import ExportedTranslator
from keras_unidrop.files import PathLike
from keras_unidrop.translator import Translator


def load(path: PathLike) -> Translator | ExportedTranslator:
    """Opens a run folder, an export's version folder, or the newest version in an export's base.

    No Python code is run from what is loaded.
    """
    folder = Path(path)
    if (folder / run_folder.HEADER).exists():
        model, tokenizer, settings = run_folder.open_model(folder)
        return Translator(model, tokenizer, **settings)
    for candidate in (folder, *reversed(saved_model.versions(folder))):
        if (candidate / saved_model.GRAPH_FILE).exists():
            return ExportedTranslator(candidate)
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    raise InputError(
        f"{folder} is neither a run folder, which holds {run_folder.HEADER}, nor an export, which "
        f"holds {saved_model.GRAPH_FILE} or numbered versions."
    )


def load_run(path: PathLike, purpose: str) -> Translator:
    """Opens a run folder for something that an export cannot do."""
    translator = load(path)
    if not isinstance(translator, Translator):
        raise InputError(f"{path} is an export. {purpose} needs the run folder that it came from.")
    return translator
