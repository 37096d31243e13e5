"""Writes references.json from the original models. It needs `torch` and `transformers`."""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[2]))

import tiny_models

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/xlm-roberta-base",
]
# Model-written. The second pair is the shorter, so it is padded.
FIRST = ["The café's naïve owner didn't pay $3.50 for 東京 maps.", "It rained."]
SECOND = ["Nobody paid, unfortunately!", "We stayed in."]
# The padding id and two padded pairs, for the models with random weights that need no download.
TINY = {
    "bert": (0, [[2, 4, 9, 3, 5, 6, 3], [2, 6, 3, 12, 3, 0, 0]]),
    "distilbert": (0, [[2, 4, 9, 3, 5, 6, 3], [2, 6, 3, 12, 3, 0, 0]]),
    "roberta": (1, [[0, 40, 9, 2, 2, 50, 2], [0, 6, 2, 2, 12, 2, 1]]),
}


def features(source, inputs):
    hidden = transformers.AutoModel.from_pretrained(source).eval()(**inputs).last_hidden_state
    return hidden[inputs["attention_mask"].bool()].double().round(decimals=6)


found = {"first": FIRST, "second": SECOND}
for name in MODELS:
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        FIRST, SECOND, padding=True, return_tensors="pt"
    )
    if "distilbert" in name:
        inputs.pop("token_type_ids", None)
    found[name] = {
        "ids": inputs["input_ids"].tolist(),
        "every_128th_feature": features(name, inputs)[:, ::128].tolist(),
    }
for name, (padding, rows) in TINY.items():
    ids = torch.tensor(rows)
    inputs = {"input_ids": ids, "attention_mask": ids != padding}
    if name == "bert":
        inputs["token_type_ids"] = torch.tensor([[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0, 0]])
    with tempfile.TemporaryDirectory() as folder:
        source = getattr(tiny_models, name)(Path(folder))
        found[name] = {"ids": rows, "features": features(source, inputs).tolist()}
Path(__file__).with_name("references.json").write_text(json.dumps(found) + "\n")
