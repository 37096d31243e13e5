"""`apply`, `describe` and `remove`."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import keras

from keras_unidrop.dropout.dataset_marks import DataDropoutCheck
from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.dropout.vocabulary import Vocabulary, vocabulary_of
from keras_unidrop.errors import InputError
from keras_unidrop.patching.applied import AppliedNoise
from keras_unidrop.patching.hooks import hooks_on
from keras_unidrop.patching.parts import Layer, paths, walk
from keras_unidrop.patching.plan import Description, Plan, describe_plan
from keras_unidrop.patching.samples import usable_sample
from keras_unidrop.patching.structure import Structure, find_structure
from keras_unidrop.recipe import rates as auto
from keras_unidrop.utils import checks

Model = TypeVar("Model", bound=keras.Model)
Named = Layer | str | Sequence[Layer | str] | None


def apply(
    model: Model,
    rates: UniDropConfig | Mapping[str, Any] | str | None = None,
    *,
    sample: Any = None,
    blocks: Named = None,
    embedding: Named = None,
    head: Named = None,
    tokenizer: Any = None,
    protected_ids: Sequence[int] = (),
    seed: int | None = None,
    examples: int | None = None,
    epochs: float | None = None,
    pretrained: bool = False,
) -> Model:
    """Adds UniDrop to a built Keras model, in place, and returns that model.

    The model keeps its class, its weights and its outputs outside training. What it saves holds
    nothing of this package, so apply again after loading. A second call replaces the first. Where
    the model has a dropout of its own at a site, the site gets the higher of the two rates.
    The sites are found by watching one forward pass. What cannot be reached is named in a warning.

    Args:
        model: A functional, sequential or subclassed model with attention.
        rates: `"on"` for the paper's, with words blanked inside the model. `"off"` for none.
            `"auto"`, with `examples` and `epochs`. Or a `UniDropConfig`, by default the paper's
            with words deleted by the pipeline. Or a dict of its fields, in which `"own_dropout"`
            sets the rate of the model's own `Dropout` layers.
        sample: A batch of the model's inputs, where made-up ones do not run.
        blocks: The layers that LayerDrop may skip, or their names, where they are not found.
        embedding: What embeds the sequence, or the source's and the target's, likewise.
        head: The last linear map, likewise.
        tokenizer: Gives the special ids that `data_mode="blank"` leaves alone. By default the
            model's own, and otherwise id 0 alone is special.
        protected_ids: Further ids that it leaves alone.
        seed: Makes the noise repeatable.
        examples: For `"auto"`, the number of training examples.
        epochs: For `"auto"`, the number of passes over them.
        pretrained: For `"auto"`, whether the model's weights are pretrained.

    Example:

    ```python
    ids = keras.Input((None,), dtype="int32")
    x = keras.layers.Embedding(100, 16)(ids)
    x = x + keras.layers.MultiHeadAttention(2, 8)(x, x)
    x = x + keras.layers.Dense(16)(keras.layers.Dense(32, "relu")(x))
    model = keras.Model(ids, keras.layers.Dense(2)(keras.layers.GlobalAveragePooling1D()(x)))
    model = ud.apply(model, "on")
    ud.describe(model)
    ```
    """
    _check_model(model, sample)
    own_dropout = None
    if isinstance(rates, Mapping) and "own_dropout" in rates:
        rates = dict(rates)
        own_dropout = checks.check_rate("own_dropout", rates.pop("own_dropout"))
    if seed is not None:
        checks.check_integer("seed", seed, minimum=0)
    named: dict[str, Any] = {"blocks": blocks, "embedding": embedding, "head": head}
    structure = find_structure(model, sample, *(_layers(model, *item) for item in named.items()))
    notes = []
    if rates == "auto":
        rates, reason = _auto(model, structure, examples, epochs, pretrained)
        notes.append(reason)
    elif examples is not None or epochs is not None or pretrained:
        raise InputError('`examples`, `epochs` and `pretrained` are for rates="auto".')
    elif isinstance(rates, str):
        rates = as_config(checks.check_choice("rates", rates, ("on", "off", "auto")))
        rates = rates.replace(data_mode="blank")  # No pipeline of ours is there to delete words.
    plan = Plan(structure, as_config(rates), own_dropout)
    special_ids = _special_ids(model, plan, tokenizer, protected_ids, notes)
    if own_dropout is not None:
        notes.append(f"Its own Dropout layers train at {own_dropout:g}.")

    remove(model)
    strategy = getattr(model, "distribute_strategy", None)
    with strategy.scope() if strategy else contextlib.nullcontext():
        noise = AppliedNoise(model, plan, special_ids, seed)
    hooks, check = noise.hooks(model), DataDropoutCheck(plan.rates)
    hooks.set("_unidrop_description", describe_plan(plan, f"UniDrop on '{model.name}':", notes))
    hooks.set("_data_dropout_check", check)
    hooks.set("fit", _checking_data(model.fit, check))
    hooks.set("train_step", _checking_noise(model.train_step, noise))
    if plan.gaps:
        message = "\n  ".join([f"UniDrop did not reach all of '{model.name}':", *plan.gaps])
        warnings.warn(message, stacklevel=2)
    return model


def describe(model: keras.Model, sample: Any = None) -> Description:
    """Prints which dropout `apply` has put where, and what it missed. Returns that text too.

    Before `apply`, it prints what the paper's rates would add, and takes a `sample` as that does.
    """
    if hooks := hooks_on(model):
        text = vars(hooks.owner.model)["_unidrop_description"]
    else:
        _check_model(model, sample)
        plan = Plan(find_structure(model, sample), UniDropConfig())
        text = describe_plan(plan, f"UniDrop is not applied to '{model.name}'. It would add:", [])
    print(text)
    return text


def remove(model: Model) -> Model:
    """Takes off what `apply` added, in place, and returns the model. Its weights stay."""
    for layer in walk(model):
        if hooks := hooks_on(layer):
            hooks.owner.remove()
    return model


def own_dropout_rates(model: keras.Model, sample: Any = None) -> set[float]:
    """Returns the rates of the model's own `Dropout` layers that act."""
    _check_model(model, sample)
    return {call.rate for call in find_structure(model, sample).own_dropouts}


def ensure_built(model: keras.Model, sample: Any) -> None:
    """Builds the model on the sample, unless it is built."""
    if not model.built and sample is None:
        raise InputError(f"'{model.name}' is not built. Pass a batch of its inputs as `sample=`.")
    if not model.built:
        usable_sample(model, sample)


def _check_model(model: Any, sample: Any) -> None:
    if not isinstance(model, keras.Model):
        raise InputError(f"`model` must be a Keras model. Received: {type(model).__name__}")
    if isinstance(getattr(model, "unidrop", None), UniDropConfig):
        raise InputError(f"'{model.name}' has UniDrop already: give its constructor `unidrop=`.")
    ensure_built(model, sample)
    if "training" not in inspect.signature(model.call).parameters:
        raise InputError(
            f"Keras's `fit` runs '{model.name}' without any dropout, its own included, because its "
            "`call` has no argument `training`. Add `training=None` there."
        )


def _layers(model: keras.Model, argument: str, given: Named) -> list[Layer]:
    """Returns the model's layers that an argument gives as themselves, by name or by path."""
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    layers, path_of, found = list(walk(model)), paths(model), []
    for item in items:
        matches = [each for each in layers if item is each or item == path_of[id(each)]]
        matches = matches or [each for each in layers if item == each.name]
        if len(matches) != 1:
            options = ", ".join(path_of[id(each)] for each in matches)
            raise InputError(
                f"`{argument}` must give layers of the model, and {getattr(item, 'name', item)!r} "
                + (f"could be any of: {options}." if matches else "is none of them.")
            )
        found += matches
    wrappers = {id(e.layer): e for e in layers if isinstance(e, keras.layers.TimeDistributed)}
    return [wrappers.get(id(each), each) for each in found]


def _auto(
    model: keras.Model, structure: Structure, examples: Any, epochs: Any, pretrained: bool
) -> auto.Choice:
    sizes = checks.check_integer("examples", examples), checks.check_number("epochs", epochs)
    decoders = sum(block.is_decoder for block in structure.blocks)
    reads_words = any(carrier.unit == "words" for carrier in structure.carriers)
    kind = "text encoder" if structure.kind == "encoder" and reads_words else structure.kind
    return auto.choose_for_any_model(kind, *sizes, model.count_params(), decoders, pretrained)


def _special_ids(
    model: keras.Model, plan: Plan, tokenizer: Any, more: Sequence[int], notes: list[str]
) -> Vocabulary:
    more = [checks.check_integer("protected_ids", each, minimum=0) for each in more]
    if (tokenizer is not None or more) and plan.rates.data_mode != "blank":
        given = "protected_ids" if more else "tokenizer"
        raise InputError(f'`{given}` is for word dropout in the model: data_mode="blank".')
    if not any(site.place == "words" for site in plan.sites):
        return Vocabulary(0, (0,))
    if tokenizer is None:
        tokenizer = getattr(getattr(model, "preprocessor", None), "tokenizer", None)
    inside = [each for each in walk(model) if isinstance(each, keras.layers.TextVectorization)]
    if tokenizer is None and len(inside) == 1:
        (tokenizer,) = inside
    special = Vocabulary(0, (0,)) if tokenizer is None else vocabulary_of(tokenizer)
    special = special._replace(protected=tuple(sorted({*special.protected, *more})))
    if plan.rates.whole_words and special.word_starts is None:
        raise InputError("`whole_words` needs a `tokenizer` that marks where words start.")
    notes.append(f"Word dropout leaves the ids {list(special.protected)} alone.")
    is_from_hub = any(hasattr(layer, "token_embedding") for layer in walk(model))
    if tokenizer is None and not more and is_from_hub:
        plan.gaps.append("Word dropout does not know the special tokens: pass `tokenizer=`.")
    return special


def _checking_data(fit: Any, check: DataDropoutCheck) -> Any:
    @functools.wraps(fit)
    def checked(x: Any = None, *args: Any, **kwargs: Any) -> Any:
        check(x)
        return fit(x, *args, **kwargs)

    return checked


def _checking_noise(train_step: Any, noise: AppliedNoise) -> Any:
    @functools.wraps(train_step)
    def checked(*args: Any, **kwargs: Any) -> Any:
        noise.has_acted = noise.is_silent
        result = train_step(*args, **kwargs)
        if not noise.has_acted:
            warnings.warn(
                f"No dropout acts in a training step of '{noise.model.name}'. Its `train_step` "
                "must call the model, or its layers, with `training=True`.",
                stacklevel=1,
            )
        return result

    return checked
