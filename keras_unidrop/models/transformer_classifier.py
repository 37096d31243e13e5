"""The Transformer encoder with UniDrop, for classes or a score."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import keras

from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.models import linear_probe
from keras_unidrop.models.classifier_graph import ClassifierGraph, OneTextARow
from keras_unidrop.models.layer_changes import has_changed_kernels, pruned
from keras_unidrop.models.pretrained.loader import PretrainedModel
from keras_unidrop.models.stacks import LayerFactory
from keras_unidrop.models.unidrop_model import UniDropModel, constructor_arguments, plain_copy
from keras_unidrop.recipe.classifier import classifier_optimizer, classifier_smoothing
from keras_unidrop.recipe.presets import POOLINGS, get_preset
from keras_unidrop.tokens import PROTECTED_IDS
from keras_unidrop.training.loss import ClassCrossEntropy, MicroF1
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TransformerClassifier(UniDropModel, keras.Model):
    """A functional encoder that maps a text's ids, or a pair's, to logits or a score.

    The last layer's features are averaged over the tokens. FD-4 and one linear map follow. A row
    of pure padding counts in neither the loss nor the metrics. `Transformer` documents the
    arguments that are not listed here.

    Args:
        vocabulary_size: The number of ids.
        num_classes: The number of classes, or 1 for a score. By default that of `labels`.
        labels: The classes' names, which are saved with the model. By default their numbers.
        multi_label: Whether a text has any number of the labels. Each logit then stands alone,
            and an example's labels are a row of 0s and 1s.
        pooling: `"mean"`, or `"smooth_max"`, which puts FD-4 and the linear map on each token and
            takes each label's log-mean-exp. That suits several labels, learnt from scratch.
        window: Cuts a longer text into windows of so many ids. Each is encoded alone, and the
            pooling is over all of them, so a text may be longer than `max_positions`.
        ngram_buckets: Above 0, the size of a table that `Classifier.blend_ngrams` fills.
        score_mean: With one output, the score that an output of 0 stands for.
        score_std: And what it is multiplied by.
        max_positions: The length of the learned table of positions.
        num_types: The rows of the table that tells a pair's sentences apart.
        layer_norm_epsilon: The norms' epsilon.
        pretrained: The name of the encoder that the weights came from. It only lowers the
            default learning rate: `from_pretrained` is what loads them.

    Call arguments:
        inputs: `(batch, length)` ids. Or a dict of these as `"token_ids"`, and for pairs of
            `"type_ids"`, which are 1 in the second sentence. Packed rows also have a
            `"text_mask"`, `(batch, texts, length)`, and give `(batch, texts, classes)`.

    Example:

    ```python
    model = ud.models.TransformerClassifier.from_preset("mini", 100, labels=["bad", "good"])
    logits = model(keras.ops.array([[2, 7, 8, 3, 0]]))
    ```

    Reference: Wu et al., 2021, https://arxiv.org/abs/2104.04946
    """

    kind = "classifier"
    fitted_length: int | None = None  # The `max_length` of the data of the last `fit`.

    def __init__(
        self,
        vocabulary_size: int,
        num_classes: int | None = None,
        *,
        labels: Sequence[str] | None = None,
        multi_label: bool = False,
        pooling: str = "mean",
        window: int | None = None,
        ngram_buckets: int = 0,
        score_mean: float = 0.0,
        score_std: float = 1.0,
        num_encoder_layers: int = 6,
        hidden_dim: int = 512,
        intermediate_dim: int = 2048,
        num_heads: int = 8,
        unidrop: UniDropConfig | str | None = None,
        normalize_first: bool = False,
        activation: str = "relu",
        use_bias: bool = True,
        max_positions: int = 512,
        num_types: int = 2,
        special_ids: Sequence[int] = PROTECTED_IDS,
        layer_norm_epsilon: float = 1e-5,
        architecture: Mapping[str, Any] | None = None,
        word_start_ids: Sequence[int] | None = None,
        preset: str = "base",
        pretrained: str | None = None,
        seed: int | None = None,
        dtype: Any = None,
        name: str = "transformer_classifier",
        trainable: bool = True,
    ) -> None:
        arguments = constructor_arguments(locals())
        names = _class_names(num_classes, labels)
        if checks.check_flag("multi_label", multi_label) and not names:
            raise InputError("`multi_label` needs two or more labels.")
        if window is not None:
            arguments["window"] = checks.check_integer("window", window, 8, max_positions)
        arguments |= {
            "num_classes": len(names) if names else 1,
            "labels": names,
            "multi_label": bool(multi_label),
            "pooling": checks.check_choice("pooling", pooling, POOLINGS),
            "ngram_buckets": checks.check_integer("ngram_buckets", ngram_buckets, 0, 2**16),
            "score_mean": float(score_mean),
            "score_std": checks.check_number("score_std", score_std),
            "num_types": checks.check_integer("num_types", num_types),
        }
        rates = get_preset(preset).classifier_rates(as_config(unidrop))
        if rates.data_side == "target":
            raise InputError('A classifier has no target to drop from: use data_side="source".')
        # The embeddings are BERT's, so that BERT's weights fit.
        fixed = {"learned_positions": True, "tied_embedding": False, "normalize_embeddings": True}
        factory = LayerFactory(arguments, rates, dtype, **fixed)
        graph = ClassifierGraph(factory)
        inputs = {
            name: keras.Input((None,), dtype="int32", name=name, optional=name == "type_ids")
            for name in ("token_ids", "type_ids")
        }
        super().__init__(inputs=inputs, outputs=graph.run(inputs).outputs, name=name)
        self._init_from(factory, trainable)
        self._graph = graph

    # Packed rows bypass the functional graph, as `get_backbone` would need a further input of it.
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Tensor:
        if "text_mask" not in inputs:
            return super().call(inputs, training=training, mask=mask)
        if training and self.adversarial:
            raise ValueError("`adversarial` shifts each row as one text. Pass pack=False.")
        return self._graph.run(inputs).outputs

    def compute_output_spec(self, inputs: Any, training: Any = None, mask: Any = None) -> Tensor:
        if "text_mask" not in inputs:
            return super().compute_output_spec(inputs)
        shape = (*inputs["text_mask"].shape[:2], self.output.shape[-1])
        return keras.KerasTensor(shape, self.output.dtype)

    def compute_loss_sums(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Any = None, training: bool = True
    ) -> tuple[Tensor, Tensor]:
        return super().compute_loss_sums(x, *_unpacked(y, y_pred, sample_weight), training)

    def compute_metrics(self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Any = None) -> Any:
        return super().compute_metrics(x, *_unpacked(y, y_pred, sample_weight))

    @property
    def labels(self) -> list[str] | None:
        """The classes' names in the order of the logits, or `None` for a score."""
        names = dict(self._arguments)["labels"]
        return None if names is None else list(names)

    @property
    def multi_label(self) -> bool:
        """Whether a text has any number of the labels."""
        return dict(self._arguments)["multi_label"]

    @classmethod
    def from_preset(
        cls, preset: str, vocabulary_size: int, num_classes: int | None = None, **kwargs: Any
    ) -> Self:
        """Returns a new model with the encoder of one of `Transformer`'s presets."""
        architecture = get_preset(preset).classifier_architecture()
        return cls(vocabulary_size, num_classes, preset=preset, **{**architecture, **kwargs})

    @classmethod
    def from_pretrained(
        cls, source: PathLike, tokenizer: Any, num_classes: int | None = None, **kwargs: Any
    ) -> Self:
        """Returns a pretrained encoder in our layers, under a new head.

        Args:
            source: A name on the Hugging Face Hub, or a folder with `config.json` and
                `model.safetensors`.
            tokenizer: `PretrainedTokenizer.from_pretrained(source)`, for its special ids.
            num_classes: As for the class.
            **kwargs: The class's arguments other than the encoder's size. Without `unidrop`, or
                with `"off"`, the encoder keeps the dropouts of its pretraining and gets no others.
        """
        encoder = PretrainedModel(source, cls.kind)
        model = cls(
            num_classes=num_classes,
            unidrop=encoder.rates(kwargs.pop("unidrop", None)),
            special_ids=tokenizer.framing.protected_ids,
            pretrained=str(source),
            **encoder.arguments,
            **kwargs,
        )
        encoder.load_into(model.get_backbone())
        return model

    @classmethod
    def from_classifier(
        cls, base: "TransformerClassifier", num_classes: int | None = None, **kwargs: Any
    ) -> Self:
        """Returns a copy of a trained classifier to fine-tune, also for other labels.

        The head keeps what it has learnt of each label that both models have.

        Args:
            base: The trained model, which stays as it is.
            num_classes: As for the class. With neither this nor `labels`, the labels stay.
            **kwargs: The class's arguments to change, other than the encoder's size.
        """
        if has_changed_kernels(base):
            raise InputError("Start from a model before `quantize` or `enable_lora`, not after.")
        config = base.get_config()
        config.pop("layer_changes", None)
        config["ngram_buckets"] = 0  # They were fitted to other data.
        if num_classes is not None or "labels" in kwargs:
            config |= {"num_classes": num_classes, "labels": None, "multi_label": False}
        model = cls(**{**config, "pretrained": config["pretrained"] or base.name, **kwargs})
        for layer in model.layers:
            if layer.weights and layer.name not in ("head", "ngrams"):
                layer.set_weights(base.get_layer(layer.name).get_weights())
        if model.multi_label == base.multi_label:
            _copy_shared_outputs(base, model)
        return model

    def get_backbone(self) -> keras.Model:
        """Returns the encoder without the head. It shares this model's layers and weights.

        It takes a dict of `"token_ids"` and `"type_ids"`, and gives each token's features,
        `(batch, length, hidden_dim)`.
        """
        is_mean = dict(self._arguments)["pooling"] == "mean"
        reader = self.get_layer("pooling" if is_mean else "output_dropout")
        return keras.Model(self.input, keras.tree.flatten(reader.input)[0], name="backbone")

    def fit_head(
        self,
        batches: Iterable[Any],
        *,
        most_examples: int = 10_000,
        validation: Iterable[Any] | None = None,
        learn_validation: bool = False,
    ) -> None:
        """Sets the head to a linear model of the encoder's features, and changes nothing else.

        Call it with `validation` after fine-tuning a pretrained encoder. With about 20 classes or
        more, call it before too. With fewer, or with pairs, a random head is the better start.

        Args:
            batches: Shuffled batches, as `classification_dataset` returns. Weights count.
            most_examples: It stops reading after about so many.
            validation: Other batches, whose loss chooses how strongly the head is regularised.
            learn_validation: Whether the head then learns from those too. That makes it better,
                but a later score on them is too high.
        """
        checks.check_integer("most_examples", most_examples)
        if checks.check_flag("learn_validation", learn_validation) and validation is None:
            raise InputError("`learn_validation` needs `validation`.")
        config = dict(self._arguments)
        if config["pooling"] != "mean":
            raise InputError('Only the head of a model with pooling="mean" can be fitted alone.')
        # Under a strategy, each worker fits the same head on a copy of its own.
        strategy = getattr(self, "distribute_strategy", None)
        source = plain_copy(self) if strategy and strategy.num_replicas_in_sync > 1 else self
        *_, head = linear_probe.heads(source, batches, most_examples, validation, learn_validation)
        self.get_layer("head").set_weights(head)

    def prune(self, *, encoder_layers: Iterable[int] | None = None) -> Self:
        """Returns an uncompiled copy with only these layers, as `Transformer.prune` does."""
        return pruned(self, {"encoder": encoder_layers})

    def _with_optional_inputs(self, inputs: Any) -> dict[str, Any]:
        inputs = inputs if isinstance(inputs, Mapping) else {"token_ids": inputs}
        if "token_ids" not in inputs:
            raise ValueError(
                'A TransformerClassifier takes ids, or a dict with the key "token_ids". '
                f"Received: {list(inputs)}"
            )
        return {"type_ids": None, **inputs}

    def compile(
        self,
        optimizer: Any = "auto",
        loss: Any = "auto",
        *,
        metrics: Any = "auto",
        weighted_metrics: Sequence | None = None,
        precision: str = "auto",
        **kwargs: Any,
    ) -> None:
        """Sets the model up for training. With no arguments, by a recipe for its size.

        Args:
            optimizer: Any Keras optimizer. By default Adam, clipped at 1, whose rate falls to
                zero at the end of `fit`.
            loss: Any Keras loss. By default the squared error for a score, and else cross-entropy
                on the logits, which is smoothed by 0.1 for classes that are learnt from scratch.
            metrics: Any Keras metrics, in which each example counts once.
            weighted_metrics: Those that follow the examples' weights. With neither argument, it
                is `accuracy`, for several labels `micro_f1`, and none for a score.
            precision: What training multiplies in: `"float32"`, `"mixed_bfloat16"`, or by default
                the faster of the two on this machine. Weights and predictions stay float32.
            **kwargs: As in `TrainerMixin.compile`.
        """
        config = dict(self._arguments)
        size = config["hidden_dim"], config["num_encoder_layers"]
        recipe = classifier_optimizer(*size, bool(config["pretrained"]))
        if loss == "auto" and self.multi_label:
            loss = keras.losses.BinaryCrossentropy(from_logits=True)
        elif loss == "auto":
            entropy = ClassCrossEntropy(classifier_smoothing(bool(config["pretrained"])))
            loss = entropy if self.labels else keras.losses.MeanSquaredError()
        if metrics == "auto":
            metrics = None
            if self.labels and not weighted_metrics:
                weighted_metrics = [MicroF1() if self.multi_label else "accuracy"]
        chosen = {"metrics": metrics, "weighted_metrics": weighted_metrics}
        self._compile_by_recipe(optimizer, recipe, loss, precision, **chosen, **kwargs)

    def fit(self, x: Any = None, *args: Any, class_weight: Any = None, **kwargs: Any) -> Any:
        """Works as `keras.Model.fit`. `class_weight` may also name the classes."""
        self.fitted_length = getattr(x, "max_length", None)
        if class_weight is not None:
            kwargs["class_weight"] = self._weights_by_index(class_weight)
        return super().fit(x, *args, **kwargs)

    def _weights_by_index(self, class_weight: Any) -> dict[int, float]:
        if self.labels is None:
            raise InputError("The model predicts a score, which takes no class_weight.")
        if self.multi_label or not isinstance(class_weight, Mapping):
            raise InputError(
                'For "balanced", or for several labels, pass `class_weight` to '
                "`classification_dataset`, which sees all the labels before training starts."
            )
        numbers = {form(i): i for i in range(len(self.labels)) for form in (int, str)}
        indices = numbers | {name: index for index, name in enumerate(self.labels)}
        for key in class_weight.keys() - indices.keys():
            raise InputError(f"class_weight has {key!r}, which is no class's name or number.")
        return {indices[key]: weight for key, weight in class_weight.items()}

    def export(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Keras's own export, from `"token_ids"` and `"type_ids"` to logits."""
        ids = {name: keras.InputSpec(shape=(None, None), dtype="int32") for name in self.input}
        super().export(filepath, *args, **{"input_signature": [ids], **kwargs})


def _unpacked(y: Tensor, y_pred: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor, Any]:
    """Many of Keras's losses and metrics want a row for each example."""
    if len(y_pred.shape) < 3:
        return y, y_pred, weights
    flatten = OneTextARow(name="one_text_a_row", autocast=False)
    return flatten(y), flatten(y_pred), None if weights is None else flatten(weights)


def _copy_shared_outputs(base: TransformerClassifier, model: TransformerClassifier) -> None:
    """Copies the head's weights for the labels that both have, or for both models' score."""
    old_places = {name: place for place, name in enumerate(base.labels or [None])}
    old_weights, weights = (each.get_layer("head").get_weights() for each in (base, model))
    for place, name in enumerate(model.labels or [None]):
        if name in old_places:
            for new, old in zip(weights, old_weights, strict=True):
                new[..., place] = old[..., old_places[name]]
    model.get_layer("head").set_weights(weights)


def _class_names(num_classes: int | None, labels: Sequence[str] | None) -> tuple[str, ...] | None:
    if labels is None:
        if num_classes is None:
            raise InputError("Pass the classes as `labels` or `num_classes`, or 1 for a score.")
        count = checks.check_integer("num_classes", num_classes)
        return tuple(map(str, range(count))) if count > 1 else None
    names = () if isinstance(labels, str) else tuple(map(str, labels))
    are_lines = all(name.splitlines() == [name] for name in names)
    if not (are_lines and len(set(names)) == len(names) > 1 and num_classes in (None, len(names))):
        raise InputError(
            "`labels` must be two or more different names of one line each, as many as "
            f"`num_classes`. Received: labels={labels!r}, num_classes={num_classes}"
        )
    return names
