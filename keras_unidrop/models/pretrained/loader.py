"""Reading a pretrained model from Hugging Face's files into our layers."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.models.pretrained import bart, bert, modernbert, t5
from keras_unidrop.models.pretrained.converter import Converter
from keras_unidrop.recipe.presets import count_weights
from keras_unidrop.utils import hub, machine
from keras_unidrop.utils.files import PathLike

# By the `model_type` in config.json.
CONVERTERS: dict[str, type[Converter]] = {
    "bert": bert.BertConverter,
    "distilbert": bert.DistilBertConverter,
    "roberta": bert.RobertaConverter,
    "xlm-roberta": bert.RobertaConverter,
    "camembert": bert.RobertaConverter,
    "mpnet": bert.MPNetConverter,
    "modernbert": modernbert.ModernBertConverter,
    "marian": bart.MarianConverter,
    "bart": bart.BartConverter,
    "mbart": bart.MBartConverter,
    "m2m_100": bart.M2M100Converter,
    "t5": t5.T5Converter,
    "mt5": t5.MT5Converter,
}

_ROLES = {"classifier": "an encoder for a classifier", "translator": "a translator"}
_IMPORTS_BYTES = 10**9

Read = Callable[[], np.ndarray]


class PretrainedModel:
    """A model's configuration, checked. `kind` is "translator" or "classifier".

    Attributes:
        arguments: Its size and architecture, as arguments of our model of that kind.
        own_dropouts: The rates that it was pretrained with, as fields of `UniDropConfig`.
    """

    def __init__(self, source: PathLike, kind: str) -> None:
        self._source = source
        path = hub.config_file(source)
        config = hub.read_json(path)
        self._model_type = str(config.get("model_type"))
        if self._model_type not in (
            fitting := [n for n, c in CONVERTERS.items() if c.kind == kind]
        ):
            raise InputError(
                f"{source} has the architecture {config.get('model_type')!r}, which is not "
                f"supported as {_ROLES[kind]}. The supported ones are: {', '.join(fitting)}."
            )
        self._converter = CONVERTERS[self._model_type](config, path)
        self.arguments = self._converter.arguments()
        self.own_dropouts = self._converter.own_dropouts()
        self._check_memory(1, "Its weights need", "")

    def check_training_fits(self, with_lora: bool) -> None:
        """Raises if it cannot. Each weight has a gradient, two moments and a checkpoint's copy."""
        copies, advice = (3, "") if with_lora else (5, ", or train it with --lora 16")
        copies = 2 if machine.has_gpu_libraries() else copies  # The others are then on the GPU.
        self._check_memory(copies, "Training it needs", advice)

    def _check_memory(self, copies: int, subject: str, advice: str) -> None:
        """Raises, before any download, if so many copies of the weights would not fit."""
        weights = count_weights(self.arguments, self.arguments["vocabulary_size"])
        needed, present = _IMPORTS_BYTES + 4 * copies * weights, machine.total_memory()
        if needed > present:
            raise InputError(
                f"{self._source} is too large. {subject} at least {needed / 1e9:.1f} GB of memory, "
                f"and this machine has {present / 1e9:.1f} GB. Choose a smaller model{advice}."
            )

    def rates(self, given: UniDropConfig | str | None) -> UniDropConfig:
        """Returns these rates. `None` and "off" are standard fine-tuning, with its own dropouts."""
        rates = as_config("off" if given is None else given)
        if rates == UniDropConfig.off():
            rates = rates.replace(**self.own_dropouts)
        return rates.with_defaults(residual=self.own_dropouts["residual"])

    def digest(self) -> str:
        """Returns a hash of the weights."""
        digests = []
        for path in hub.weights_files(self._source):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return "".join(digests)

    def load_into(self, model: keras.Model) -> None:
        """Fills a translator or a backbone, a weight at a time. No stored one may be left over."""
        files = hub.weights_files(self._source)
        path = files[0] if len(files) == 1 else self._source
        with contextlib.ExitStack() as stack:
            stored: dict[str | None, list[Read]] = {}
            for file in files:
                for stored_name, read in stack.enter_context(_opened(file)).items():
                    if standard := self._converter.standard_name(stored_name):
                        stored.setdefault(standard, []).append(read)
            unused = dict.fromkeys(stored)
            for link in self._converter.weights(model):
                names = [n for n in (link.name, *link.otherwise) if n is None or n in stored]
                if not names:
                    raise InputError(f"{path} lacks the weight {link.name}.")
                unused.pop(name := names[0], None)
                if name is None:
                    link.variable.assign(np.zeros(link.variable.shape, "float32"))
                    continue
                value, *copies = (read() for read in stored[name])
                if not all(np.array_equal(value, copy) for copy in copies):
                    raise InputError(f"{path} has different tables that its config.json ties.")
                if (value := link.convert(value)).shape != tuple(link.variable.shape):
                    raise InputError(f"{path}: the shape of {name} is not that of its config.json.")
                link.variable.assign(value.astype("float32", copy=False))
        if unused:
            unknown = ", ".join(map(str, [*unused][:5]))
            raise InputError(f"{path} has weights that {self._model_type} has not: {unknown}.")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[dict[str, Read]]:
    """Yields a function that reads each of a safetensors file's weights."""
    try:
        import safetensors.numpy
    except ImportError:
        raise hub.missing_extra() from None
    try:
        file: Any = safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a safetensors file: {error}") from None
    with file:
        names = file.keys()
        yield {name: functools.partial(file.get_tensor, name) for name in names}
