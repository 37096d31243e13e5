"""Every family of keras-hub that reads text, and ViT, as a small model with random weights."""

import importlib.util
import inspect
import re

import keras
import numpy as np

WORDS, LENGTH, ROWS = 40, 6, 4

# A constructor's argument gets the value of the first pattern that its name has.
_REQUIRED = {
    "vocab": WORDS,
    "layer_types": ["full_attention", "sliding_attention"],
    "rope_layer_enabled_list": [True, False],
    "num.*layers|altup_num_inputs|experts|top_k|key_value_heads|laurel_rank": 2,
    "num.*heads": 4,
    "head_(dim|size)": 8,
    "intermediate|mlp_dim": 24,
    "embedding_dim|per_layer_input": 12,
    "hidden_(dim|size)|filter_dim": 32,
    "max_|sliding_window": 16,
    "pad_token_id|dropout": 0,
    "bias": False,
    "epsilon": 1e-5,
    "theta": 1e4,
    "rotary_factor": 1.0,
    "activation": "gelu",
    "image_size": 8,
    "image_shape": (8, 8, 3),
    "patch_size": 4,
    "num_frames": 2,
}
_LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
}
_SPECIAL = {
    "Gemma3n": {"intermediate_size": [24, 24]},
    "Qwen3_5": _LINEAR_ATTENTION,
    "Qwen3_5Moe": _LINEAR_ATTENTION,
    "Qwen3Moe": {"top_k": 2},
    "QwenMoe": {"top_k": 2},
    "T5Gemma": {"sliding_window": 4},
    "T5Gemma2": {"sliding_window": 4},
    "VideoPrism": {"image_shape": (8, 8, 3), "vocabulary_size": WORDS, "num_text_layers": 2},
    "Whisper": {"max_encoder_sequence_length": 2 * LENGTH, "num_mels": 5},
}


def families():
    """Returns the names of the backbones that have a vocabulary, and ViT."""
    if not importlib.util.find_spec("keras_hub"):
        return []
    from keras_hub import models

    found = {getattr(models, name) for name in dir(models) if name.endswith("Backbone")}
    reading = [c for c in found if any("vocab" in name for name in _parameters(c))]
    return sorted(["ViT", *(each.__name__.removesuffix("Backbone") for each in reading)])


def _parameters(backbone):
    return inspect.signature(backbone.__init__).parameters


def build(family):
    """Returns the backbone, without dropout of its own and with a linear head, and its inputs."""
    from keras_hub import models

    kind = getattr(models, f"{family}Backbone")
    arguments = dict(_SPECIAL.get(family, {}))
    for name, parameter in _parameters(kind).items():
        is_required = parameter.default is parameter.empty and name not in ("self", "kwargs")
        if name == "image_encoder":
            arguments[name] = build("ViT")[0].layers[1]
        elif "dropout" in name and isinstance(parameter.default, float):
            arguments[name] = 0.0
        elif is_required and name not in arguments:
            arguments[name] = next(v for key, v in _REQUIRED.items() if re.search(key, name))
    backbone = kind(**arguments)
    random = np.random.default_rng(0)
    for weight in backbone.trainable_weights:  # Some start at 0, where no dropout would show.
        if weight.ndim > 1:
            weight.assign(random.normal(0, 0.2, weight.shape))
    inputs = keras.tree.map_structure(
        lambda each: keras.Input(each.shape[1:], dtype=each.dtype, name=each.name), backbone.input
    )
    outputs = backbone(inputs)
    if isinstance(outputs, dict):
        last = [name for name in outputs if name.startswith(("decoder", "text"))]
        outputs = outputs[last[0]] if last else keras.tree.flatten(outputs)[-1]
    model = keras.Model(inputs, keras.layers.Dense(3, name="head")(outputs))
    return model, keras.tree.map_structure(lambda each: _values(each, family, random), inputs)


def _values(spec, family, random):
    is_waveform = family == "Moonshine" and spec.name.startswith("encoder")
    shape = [ROWS, *(size or (3000 if is_waveform else LENGTH) for size in spec.shape[1:])]
    if "mask" in spec.name:
        return np.ones(shape, spec.dtype)
    if "segment" in spec.name:
        return np.zeros(shape, spec.dtype)
    if re.search("ids|tokens", spec.name):
        return random.integers(4, WORDS, shape).astype(spec.dtype)
    return random.normal(size=shape).astype(spec.dtype)
