"""Lifts what an earlier release stored to today's form, when it is opened.

Nothing else in the package knows of old formats. docs/compatibility.md lists them, and
`tests/stored/` has a sample of each.
"""

import json
import logging
import string
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from keras_unidrop.dropout.vocabulary import ids_by_subword

logger = logging.getLogger(__name__)

Header = dict[str, Any]


def _whole_pairs(texts: Any) -> list[list[int]]:
    return [sorted(pair) for pair in texts.tolist()]


# A run that trains on must keep its validation data, which it alone has not learnt. These are the
# arguments with which today's functions hold out what earlier releases did.
EARLIER_HOLD_OUTS: dict[str, dict[str, Any]] = {
    "exact text": {"key": lambda text: text.strip(" \t\n\v\f\r")},
    "row": {"key": lambda text: object(), "linked_by": _whole_pairs},
    "text": {"linked_by": _whole_pairs},
}

# What runs did before they stored a setting, where that is not the setting's declared default.
_SHARED = {
    "training.schedule": "inverse_sqrt",
    "training.precision": "float32",
    "unidrop.subword": 0.0,
}
_BEFORE_IT_WAS_STORED: dict[str, dict[str, Any]] = {
    "translator": {
        **_SHARED,
        "data.copy": False,
        "data.split_sentences": False,
        "training.bleu_tokenize": "13a",
    },
    "classifier": {
        **_SHARED,
        **{f"training.{name}": False for name in ("fit_head", "refit_head", "ngrams")},
        "training.refit_ngrams": False,
        "training.label_smoothing": 0.0,
        "model.pooling": "mean",
    },
}
_NOT_LISTED = {"data.vocabulary_size", "data.max_length"}  # They had a fixed default.
_FORMAT_1_RECIPE = ("peak_rate", "warmup_steps", "weight_decay", "clip_norm")


def lift_run(header: Header, config: Callable[[], Mapping[str, Any]]) -> Header:
    """Lifts a `run.json` to format 6. `config` reads the `config.yaml` beside it."""
    if header["format_version"] < 4:
        header = _lift_early_run(header, config)
    return _unpacked(header, "training") if "training" in header else header


def _unpacked(header: Header, key: str) -> Header:
    """A classifier's run or ablation from before it could pack its rows goes on without."""
    if header.get("kind", header.get("task")) != "classifier" or "data.pack" in header[key]:
        return header
    automatic = [*header["automatic"], "data.pack"]
    return {**header, key: {**header[key], "data.pack": False}, "automatic": automatic}


def _lift_early_run(header: Header, config: Callable[[], Mapping[str, Any]]) -> Header:
    lifted = {**header, "settings": predictor_settings(header["kind"], header["settings"])}
    if "training" in header:
        lifted |= _lift_training(header["kind"], header["training"], header.get("automatic"))
        options = config().get("training")
        budget = options and {name: options.get(name) for name in ("steps", "epochs", "minutes")}
        lifted["budget"] = budget
        if header["training"].get("data.regression") is None:  # Its labels may now need the flag.
            lifted["may_differ"] = ["data.regression"]
    return lifted


def lift_tokenizer(header: Header, proto: bytes) -> bytes:
    """Before format 4, a run ignored its `tokenizer.json`'s template. This states what it used."""
    if header["format_version"] >= 4:
        return proto
    spec = json.loads(proto)
    ids = ids_by_subword(spec)
    is_bert = {"[PAD]", "[CLS]", "[SEP]"} <= ids.keys()
    start, end = ("[CLS]", "[SEP]") if is_bert else ("<s>", "</s>")
    names = [start, "A", end, *([] if is_bert else [end]), "B", end]
    pair = [
        {"Sequence" if name in ("A", "B") else "SpecialToken": {"id": name, "type_id": int(i > 2)}}
        for i, name in enumerate(names)
    ]
    special = {name: {"id": name, "ids": [ids[name]], "tokens": [name]} for name in (start, end)}
    template = {"single": pair[:3], "pair": pair, "special_tokens": special}
    spec["post_processor"] = {"type": "TemplateProcessing", **template}
    return json.dumps(spec, ensure_ascii=False).encode()


def lift_ablation(header: Header) -> Header:
    """Lifts an `ablation.json` to format 3."""
    if header["format_version"] < 3:
        lifted = _lift_training(header["task"], header["settings"], header.get("automatic"))
        header = {"plain_rates": {}, **header, "settings": lifted.pop("training"), **lifted}
    return _unpacked(header, "settings")


def _lift_training(kind: str, stored: Header, automatic: list[str] | None) -> Header:
    """Returns the settings, those that a command need not name again, and the held-out rule."""
    before = _BEFORE_IT_WAS_STORED[kind]
    if automatic is None:  # Format 1 does not say which settings the user named.
        automatic = [f"training.{name}" for name in _FORMAT_1_RECIPE]
    settings = {**before, **stored}
    kept = {*automatic, *(key for key, value in before.items() if settings[key] == value)}
    # Naming one rate used to bring the paper's others.
    kept |= {key for key in settings if key.startswith("unidrop.")} | _NOT_LISTED
    by_text = "text" if stored.get("data.split_by_text") else "row"
    held_out_by = "exact text" if kind == "translator" else by_text
    return {"training": settings, "automatic": sorted(kept), "held_out_by": held_out_by}


def predictor_settings(kind: str, stored: Header) -> Header:
    """Completes what a run folder or an export says about its translator or classifier."""
    before = {"max_output_length": None, "split_sentences": False, "copy": False}
    return before | stored if kind == "translator" else stored


def seen_characters(vocabulary: Sequence[str]) -> tuple[str, str, str]:
    """Returns the letters of both sides, and the symbols, for a tokenizer that does not list them.

    A vocabulary spells its rarer letters and punctuation in bytes, so the common ones are added.
    """
    own = {c for piece in vocabulary if not piece.startswith("<") for c in piece}
    own |= {*string.ascii_letters, *"„“”‚‘«»–—…()"} | {c.swapcase()[0] for c in own}
    letters = {c for c in own if unicodedata.category(c)[0] in "LM"}
    symbols = {c for c in own if unicodedata.category(c)[0] == "P"}
    return "".join(sorted(letters)), "".join(sorted(letters)), "".join(sorted(symbols))


def possible_translators(
    shapes: Mapping[str, Sequence[int]], operations: Collection[str]
) -> Iterator[dict[str, Any]]:
    """Yields the arguments that a format 1 export, which does not state them, may have had.

    Args:
        shapes: Those of its variables, by name. They show all but the number of heads.
        operations: The operations in its graph, which show the activation.
    """

    def found(start: str, end: str) -> list[Sequence[int]]:
        return [own for name, own in shapes.items() if name.startswith(start) and f"{end}:" in name]

    ((vocabulary_size, width),) = found("embedding", "/embeddings")
    inner = {stack: found(stack, "/inner/kernel") for stack in ("encoder", "decoder")}
    activations = {"Relu": "relu", "Erf": "gelu", "Sigmoid": "silu"}
    arguments = {
        "vocabulary_size": vocabulary_size,
        **{f"num_{stack}_layers": len(kernels) for stack, kernels in inner.items()},
        "hidden_dim": width,
        "intermediate_dim": inner["encoder"][0][1],
        "normalize_first": bool(found("encoder_norm", "/gamma")),
        "activation": next((a for op, a in activations.items() if op in operations), "relu"),
    }
    if tables := found("source_positions", "/table"):
        arguments |= {"learned_positions": True, "max_positions": tables[0][0]}
    for heads in dict.fromkeys([4, 8, 16, *range(1, 33)]):
        if width % heads == 0:
            yield {**arguments, "num_heads": heads}


def lift_config(stored: Mapping[str, Any]) -> Header:
    """Lifts a YAML file of settings, such as a run's `config.yaml` or an ablation's `best.yaml`."""
    config = {name: dict(v) if isinstance(v, Mapping) else v for name, v in stored.items()}
    data, training, rates = (
        config[name] if isinstance(config.get(name), dict) else {}
        for name in ("data", "training", "unidrop")
    )
    if "tsv" in data and data.get("columns") == [0, 1]:  # That stood for "not named".
        data["columns"] = None
    has_other_tables = data.get("pairs") or data.get("valid_pairs")
    for prefix in ("", "valid_"):
        if files := data.pop(f"{prefix}tsv", None):
            data[f"{prefix}pairs"] = files
            data["separator"] = data.get("separator") or (None if has_other_tables else "tab")
    if data.keys() >= {"train", "valid", "text", "label", "tfds", "tfds_dir"}:  # A run wrote it.
        data.setdefault("skip_unlabelled", False)  # A label such as NA was a class.
    if data.pop("split_by_text", True) is False:
        logger.warning("`split_by_text` is gone: a new run holds out texts that it does not learn.")
    if training.pop("decay_vectors", False) and training.get("weight_decay") != 0:
        logger.warning("`decay_vectors` is gone: biases and norms do not decay.")
    if rates.keys() >= {"residual", "qkv", "token", "data_mode", "whole_words"}:  # All of format 1.
        rates.setdefault("subword", 0.0)
    return config


def lift_checkpoint(header: Header) -> Header:
    """Lifts a checkpoint's header to format 5."""
    if header["format_version"] >= 5:
        return header
    if header["format_version"] == 4:
        # Our pipelines pack their rows otherwise now, and self-training has a lower rate.
        is_ours = isinstance(header.get("identity", {}).get("data"), dict)
        return {**header, "may_differ": ["data", "learning-rate schedule"] if is_ours else []}
    if header["format_version"] == 3:  # And a translator's pairs have other variants.
        return {**header, "may_differ": ["data"]}
    # Format 1 has no names. With numbers in their place, its arrays are matched by their order.
    header = {"names": [*map(str, range(header["arrays"]))], **header}
    if "identity" not in header:  # Only weights.
        return header
    progress = dict(header["progress"])
    progress["token_count"] = progress.pop("labels")
    identity = {"consistency": 0.0, **header["identity"]}
    # The defaults behind these have changed, so the same program may now give other values.
    may_differ = ["dropout rates", "optimizer", "learning-rate schedule", "warm-up and decay"]
    if rates := identity["dropout rates"]:
        identity["dropout rates"] = {"subword": 0.0, **rates}
    if "peak_rate" in (schedule := identity["learning-rate schedule"] or {}):
        identity["learning-rate schedule"] = {"peak_rate": schedule["peak_rate"]}
        identity["warm-up and decay"] = {"schedule": "inverse_sqrt", **schedule, "peak_rate": None}
    if isinstance(data := identity["data"], dict):
        identity["data"] = {name: data[name] for name in ("corpus", "shuffle", "seed")}
        identity["data dropout"] = {n: data.get(n) for n in ("word_dropout", "subword_dropout")}
    # Arrays have a hash of 64 digits, as today. Other data is described otherwise now.
    if not (isinstance(data, str) and len(data) == 64):
        may_differ += ["data", "data dropout"]
    return {**header, "identity": identity, "progress": progress, "may_differ": may_differ}
