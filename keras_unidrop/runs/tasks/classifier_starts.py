"""What a classification run starts from: nothing, a pretrained encoder, or a trained classifier."""

import hashlib
import logging
from collections.abc import Mapping
from typing import Any

from keras_unidrop import data
from keras_unidrop.data.examples import Examples
from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.pretrained.loader import PretrainedEncoder
from keras_unidrop.recipe.classifier import Origin
from keras_unidrop.recipe.values import Recipe, Request
from keras_unidrop.runs.tasks.base import weights_digest

logger = logging.getLogger(__name__)

_AROUND_THE_ENCODER = ("window", "pooling")  # The model's settings that fine-tuning may change.


class Start:
    """A new model and a new tokenizer. The subclasses bring their own.

    Attributes:
        origin: What the recipe needs to know of a trained model, or `None`.
    """

    origin: Origin | None = None

    def digest(self) -> str | None:
        """Returns a hash of the weights that the run starts from."""
        return None

    def new_tokenizer(self, recipe: Recipe, rows: Examples) -> AnyTokenizer:
        """Returns the tokenizer for a run on these training examples."""
        texts = (text for texts, _ in rows for text in texts)
        return data.Tokenizer.train(texts, recipe["data.vocabulary_size"])

    def tokenizer_from(self, proto: bytes) -> AnyTokenizer:
        """Returns the tokenizer that the chief sent."""
        is_pretrained = self.origin and self.origin.own_dropouts
        return data.PretrainedTokenizer(proto) if is_pretrained else data.Tokenizer(proto)

    def new_model(self, recipe: Recipe, tokenizer: AnyTokenizer, **arguments: Any) -> Any:
        """Returns the model at its first weights."""
        return TransformerClassifier.from_preset(
            recipe["preset"], tokenizer.vocabulary_size, **recipe.section("model"), **arguments
        )


class FromEncoder(Start):
    """A pretrained encoder and its tokenizer, under a new head."""

    def __init__(self, request: Request) -> None:
        self._source = request["pretrained"]
        self._encoder = encoder = PretrainedEncoder(self._source)
        self.origin = Origin(self._source, _size(request, encoder.arguments), encoder.own_dropouts)

    def digest(self) -> str:
        digests = []
        for path in self._encoder.weights_files():
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return "".join(digests)

    def new_tokenizer(self, recipe: Recipe, rows: Examples) -> AnyTokenizer:
        return data.PretrainedTokenizer.from_pretrained(self._source)

    def new_model(self, recipe: Recipe, tokenizer: AnyTokenizer, **arguments: Any) -> Any:
        arguments |= _changes(recipe)
        return TransformerClassifier.from_pretrained(self._source, tokenizer, **arguments)


class FromClassifier(Start):
    """Another run's classifier."""

    def __init__(self, request: Request, base: Classifier) -> None:
        self._base = base
        config, own_dropouts = base.model.get_config(), None
        if isinstance(base.tokenizer, data.PretrainedTokenizer):
            own_dropouts = {name: config["unidrop"][name] for name in ("residual", "attention")}
        usual = {f"model.{name}": config[name] for name in _AROUND_THE_ENCODER}
        usual |= {"preset": config["preset"], "data.max_length": base.max_length}
        # A head that has learnt the held-out examples is fitted anew, so that they validate again.
        keeps_head = base.seen_texts is None or not base.seen_texts.head_learnt_held_out
        self.origin = Origin(
            request["start_from"],
            _size(request, config),
            own_dropouts,
            usual,
            frozenset(base.labels or () if keeps_head else ()),
            base.model.multi_label,
        )

    def digest(self) -> str:
        return weights_digest(self._base)

    def new_tokenizer(self, recipe: Recipe, rows: Examples) -> AnyTokenizer:
        return self._base.tokenizer

    def new_model(self, recipe: Recipe, tokenizer: AnyTokenizer, **arguments: Any) -> Any:
        old, new = set(self._base.labels or ()), set(arguments["labels"] or ())
        if lost := sorted(old - new) if old & new else []:
            logger.warning(
                "The data lacks %d of the earlier labels, which the new model will not give: %s.",
                len(lost),
                ", ".join(lost[:20]) + ", ..." * (len(lost) > 20),
            )
        arguments |= _changes(recipe)
        return TransformerClassifier.from_classifier(self._base.model, **arguments)


def _size(request: Request, config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that a model's arguments fix."""
    names = [name for name in request.section("model") if name not in _AROUND_THE_ENCODER]
    size = {f"model.{name}": config[name] for name in names}
    return {**size, "data.vocabulary_size": config["vocabulary_size"]}


def _changes(recipe: Recipe) -> dict[str, Any]:
    return {name: recipe[f"model.{name}"] for name in _AROUND_THE_ENCODER}
