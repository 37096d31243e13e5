"""Folders in Hugging Face's layout, with random weights, for tests that need no download."""

import json
import string
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy

WIDTH, INNER, POSITIONS = 8, 12, 40


def bert(folder, **changes):
    """With only the older `vocab.txt`, and the older names of the norms' weights."""
    folder.mkdir(exist_ok=True)
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "odd", "[", "]", *letters]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    return _write(folder, "bert", len(pieces), 2, ("gamma", "beta"), changes)


def distilbert(folder):
    """The BERT above under DistilBERT's names, less its token types."""
    bert(folder)
    sizes = {"dim": WIDTH, "hidden_dim": INNER, "n_layers": 1, "n_heads": 2}
    config = json.loads((folder / "config.json").read_text())
    kept = {key: config[key] for key in ("vocab_size", "max_position_embeddings")}
    (folder / "config.json").write_text(json.dumps({"model_type": "distilbert", **kept, **sizes}))
    names = {
        "bert.encoder": "bert.transformer",
        **{f"self.{name}": f"{name[0]}_lin" for name in ("query", "key", "value")},
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
        "bert.": "distilbert.",
        "lm_head": "vocab_projector",
        "gamma": "weight",
        "beta": "bias",
    }
    weights = {}
    for name, value in safetensors.numpy.load_file(folder / "model.safetensors").items():
        for old, new in names.items():
            name = name.replace(old, new)
        if "token_type" not in name:
            weights[name] = value
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def roberta(folder):
    folder.mkdir(exist_ok=True)
    merges = [(w[:n], w[n]) for w in ("good", "bad", "odd") for n in range(1, len(w))]
    alphabet = [*range(33, 127), *range(161, 173), *range(174, 324)]  # One letter for each byte.
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [*special, *map(chr, alphabet), *map("".join, merges)]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    spec = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": token, "special": True, **flags} for i, token in enumerate(special)
        ],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
        "model": {
            "type": "BPE",
            "vocab": {piece: i for i, piece in enumerate(pieces)},
            "merges": list(map(" ".join, merges)),
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return _write(folder, "roberta", len(pieces), 1, ("weight", "bias"), {})


def _write(folder, kind, vocabulary_size, types, norm_names, changes):
    config = {
        "model_type": kind,
        "vocab_size": vocabulary_size,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": types,
    }
    (folder / "config.json").write_text(json.dumps({**config, **changes}))
    tables = {"word": vocabulary_size, "position": POSITIONS, "token_type": types}
    shapes = {f"embeddings.{name}_embeddings.weight": (n, WIDTH) for name, n in tables.items()}
    maps = dict.fromkeys(("self.query", "self.key", "self.value", "output.dense"), (WIDTH, WIDTH))
    maps = {f"attention.{name}": shape for name, shape in maps.items()}
    maps |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER)}
    for name, shape in maps.items():
        shapes[f"encoder.layer.0.{name}.weight"] = shape
        shapes[f"encoder.layer.0.{name}.bias"] = shape[:1]
    for owner in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        shapes |= {f"{owner}.LayerNorm.{name}": (WIDTH,) for name in norm_names}
    generator = np.random.default_rng(1)
    weights = {f"{kind}.{k}": generator.normal(0, 0.5, s).astype("f") for k, s in shapes.items()}
    weights["lm_head.bias"] = np.zeros(3, "f")
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def family(name, parent):
    """Unpacks one of the models that models/pretrained/record_families.py wrote."""
    with zipfile.ZipFile(Path(__file__).parent / "models/pretrained/families.zip") as archive:
        archive.extractall(parent, [n for n in archive.namelist() if n.startswith(f"{name}/")])
    return parent / name, json.loads((parent / name / "reference.json").read_text())


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
