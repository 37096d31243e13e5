"""Reading a pretrained encoder from Hugging Face's files into our backbone."""

from pathlib import Path

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.models.pretrained.bert import (
    BertConverter,
    DistilBertConverter,
    RobertaConverter,
)
from keras_unidrop.models.pretrained.converter import Converter
from keras_unidrop.utils import hub
from keras_unidrop.utils.files import PathLike

# By the `model_type` in config.json.
CONVERTERS: dict[str, type[Converter]] = {
    "bert": BertConverter,
    "distilbert": DistilBertConverter,
    "roberta": RobertaConverter,
    "xlm-roberta": RobertaConverter,
    "camembert": RobertaConverter,
}


class PretrainedEncoder:
    """A model's configuration, checked.

    Attributes:
        arguments: Its size, as arguments of `TransformerClassifier`.
        own_dropouts: The rates that it was pretrained with, as fields of `UniDropConfig`.
    """

    def __init__(self, source: PathLike) -> None:
        self._source = source
        path = hub.find_file(source, "config.json")
        if path is None:
            raise InputError(
                f"{source} has no config.json. Is it the name of a Hugging Face model?"
            )
        config = hub.read_json(path)
        self._model_type = str(config.get("model_type"))
        if self._model_type not in CONVERTERS:
            raise InputError(
                f"{source} has the architecture {config.get('model_type')!r}, which is not "
                f"supported. The supported ones are: {', '.join(CONVERTERS)}."
            )
        self._converter = CONVERTERS[self._model_type](config, path)
        self.arguments = self._converter.arguments()
        self.own_dropouts = self._converter.own_dropouts()

    def weights_files(self) -> list[Path]:
        """Returns the safetensors file, or the shards that its index lists."""
        if path := hub.find_file(self._source, "model.safetensors"):
            return [path]
        index = hub.find_file(self._source, "model.safetensors.index.json")
        if index is None:
            raise InputError(
                f"{self._source} has no model.safetensors, or none in the cache if you are "
                "offline. Pickled weights, such as pytorch_model.bin, can run code when they "
                "load, and are not read."
            )
        shards = hub.read_json(index).get("weight_map")
        if not shards or not isinstance(shards, dict):
            raise InputError(f"{index} has no weight_map.")
        paths = []
        for name in sorted(set(map(str, shards.values()))):
            path = hub.find_file(self._source, name) if Path(name).name == name else None
            if path is None:
                raise InputError(f"{index} lists {name}, which is not beside it.")
            paths.append(path)
        return paths

    def load_into(self, backbone: keras.Model) -> None:
        """Fills the backbone. No weight of the encoder may be left over."""
        files = self.weights_files()
        path = files[0] if len(files) == 1 else self._source
        tensors = {
            name: value
            for file in files
            for stored_name, value in _read_tensors(file).items()
            if (name := self._converter.standard_name(stored_name))
        }
        for name, variable, convert in self._converter.weights(backbone):
            if name is None:
                variable.assign(np.zeros(variable.shape, "float32"))
                continue
            if name not in tensors:
                raise InputError(f"{path} lacks the weight {name}.")
            value = convert(tensors.pop(name))
            if value.shape != tuple(variable.shape):
                raise InputError(f"{path}: the shape of {name} is not that of its config.json.")
            variable.assign(value.astype("float32", copy=False))
        if tensors:
            unknown = ", ".join([*tensors][:5])
            raise InputError(f"{path} has weights that {self._model_type} has not: {unknown}.")


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        import safetensors.numpy
    except ImportError:
        raise hub.missing_extra() from None
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a safetensors file: {error}") from None
