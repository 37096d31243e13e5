"""What a classification run starts from: nothing, a pretrained encoder, or a trained classifier."""

import hashlib
import logging
from typing import Any

from keras_unidrop import data
from keras_unidrop.data.examples import Examples
from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load_run
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.pretrained.loader import PretrainedEncoder
from keras_unidrop.runs.tasks.fine_tuning import weights_digest
from keras_unidrop.settings.resolve import Settings, SettingsSource, check_inherited, merge, resolve
from keras_unidrop.settings.schemas import CLASSIFICATION

logger = logging.getLogger(__name__)

Sources = tuple[SettingsSource, ...]
_AROUND_THE_ENCODER = {"window", "pooling"}  # The model's settings that fine-tuning may change.


class Origin:
    """A new model and a new tokenizer. The subclasses bring their own.

    Attributes:
        settings: The run's settings, with what the origin decides.
        is_trained: Whether the run fine-tunes.
        own_dropouts: The rates that a pretrained encoder was pretrained with, or `None`.
    """

    is_trained = False
    own_dropouts: dict[str, float] | None = None

    def __init__(self, settings: Settings, sources: Sources) -> None:
        self.settings = settings

    def digest(self) -> str | None:
        """Returns a hash of the weights that the run starts from."""
        return None

    def new_tokenizer(self, rows: Examples) -> AnyTokenizer:
        """Returns the tokenizer for a run on these training examples."""
        texts = (text for texts, _ in rows for text in texts)
        return data.Tokenizer.train(texts, self.settings["data"]["vocabulary_size"])

    def tokenizer_from(self, proto: bytes) -> AnyTokenizer:
        """Returns the tokenizer that the chief sent."""
        return data.PretrainedTokenizer(proto) if self.own_dropouts else data.Tokenizer(proto)

    def new_model(self, tokenizer: AnyTokenizer, **arguments: Any) -> TransformerClassifier:
        """Returns the model at its first weights."""
        return TransformerClassifier.from_preset(
            self.settings["preset"],
            tokenizer.vocabulary_size,
            **self.settings["model"],
            **arguments,
        )

    def knows(self, labels: list[str] | None, multi_label: bool) -> bool:
        """Whether the head is trained already for all these labels."""
        return False

    def pooling(self, multi_label: bool) -> str:
        """Returns the default pooling."""
        return "smooth_max" if multi_label and not self.is_trained else "mean"

    def _changes(self) -> dict[str, Any]:
        return {key: self.settings["model"][key] for key in _AROUND_THE_ENCODER}

    def _inherit(self, name: str, config: dict[str, Any], sources: Sources, defaults: Any) -> None:
        """Takes the size from a model's arguments. The user may change only the `defaults`."""
        size = self.settings["model"].keys() - _AROUND_THE_ENCODER
        fixed = {
            "model": {key: config[key] for key in sorted(size)},
            "data": {"vocabulary_size": config["vocabulary_size"]},
        }
        settings = resolve(fixed, defaults, *sources, schema=CLASSIFICATION)
        given = merge(*sources, schema=CLASSIFICATION).values
        options = settings["data"]
        if "data.max_length" not in given and not settings["model"]["window"]:
            options["max_length"] = min(options["max_length"], config["max_positions"])
        # The setting is an upper bound, so the base run's own config may name a larger one.
        if not self.own_dropouts:
            options["vocabulary_size"] = min(options["vocabulary_size"], config["vocabulary_size"])
        if self.own_dropouts and given.get("unidrop.residual") is None:
            settings["unidrop"]["residual"] = self.own_dropouts["residual"]
        check_inherited(settings, fixed, name)
        self.settings = settings


class _Pretrained(Origin):
    is_trained = True

    def __init__(self, settings: Settings, sources: Sources) -> None:
        super().__init__(settings, sources)
        self._source = settings["pretrained"]
        self._encoder = PretrainedEncoder(self._source)
        self.own_dropouts = self._encoder.own_dropouts
        self._inherit(self._source, self._encoder.arguments, sources, {})

    def digest(self) -> str:
        digests = []
        for path in self._encoder.weights_files():
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return "".join(digests)

    def new_tokenizer(self, rows: Examples) -> AnyTokenizer:
        return data.PretrainedTokenizer.from_pretrained(self._source)

    def new_model(self, tokenizer: AnyTokenizer, **arguments: Any) -> TransformerClassifier:
        return TransformerClassifier.from_pretrained(
            self._source, tokenizer, **self._changes(), **arguments
        )


class _Trained(Origin):
    is_trained = True

    def __init__(self, settings: Settings, sources: Sources) -> None:
        super().__init__(settings, sources)
        self._base = base = load_run(settings["start_from"], "Fine-tuning", "classifier")
        config = base.model.get_config()
        if isinstance(base.tokenizer, data.PretrainedTokenizer):
            self.own_dropouts = {
                name: config["unidrop"][name] for name in ("residual", "attention")
            }
        defaults = {"preset": config["preset"]}
        if settings["model"]["window"] in (None, config["window"]):
            defaults |= {"model.window": config["window"], "data.max_length": base.max_length}
        self._inherit(settings["start_from"], config, sources, defaults)

    def digest(self) -> str:
        return weights_digest(self._base)

    def new_tokenizer(self, rows: Examples) -> AnyTokenizer:
        return self._base.tokenizer

    def new_model(self, tokenizer: AnyTokenizer, **arguments: Any) -> TransformerClassifier:
        old, new = set(self._base.labels or ()), set(arguments["labels"] or ())
        if lost := sorted(old - new) if old & new else []:
            logger.warning(
                "The data lacks %d of the earlier labels, which the new model will not give: %s.",
                len(lost),
                ", ".join(lost[:20]) + ", ..." * (len(lost) > 20),
            )
        return TransformerClassifier.from_classifier(
            self._base.model, **self._changes(), **arguments
        )

    def pooling(self, multi_label: bool) -> str:
        base = self._base.model
        return base.get_config()["pooling"] if multi_label == base.multi_label else "mean"

    def knows(self, labels: list[str] | None, multi_label: bool) -> bool:
        known = self._base.labels
        same_form = multi_label == self._base.model.multi_label
        return bool(same_form and labels and known and set(labels) <= set(known))


def find_origin(sources: Sources) -> Origin:
    """Resolves the settings, and opens what they start from."""
    settings = resolve(*sources, schema=CLASSIFICATION)
    if settings["pretrained"] and settings["start_from"]:
        raise InputError("Start from either --pretrained or --from. A run holds its own encoder.")
    kind = _Pretrained if settings["pretrained"] else _Trained if settings["start_from"] else Origin
    return kind(settings, sources)
