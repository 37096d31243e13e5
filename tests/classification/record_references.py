"""Writes references.json from the original models. It needs `torch` and `transformers`."""

import json
from pathlib import Path

import transformers

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"]
# Model-written. The second pair is the shorter, so it is padded.
FIRST = ["The café's naïve owner didn't pay $3.50 for 東京 maps.", "It rained."]
SECOND = ["Nobody paid, unfortunately!", "We stayed in."]

found = {"first": FIRST, "second": SECOND}
for name in MODELS:
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        FIRST, SECOND, padding=True, return_tensors="pt"
    )
    hidden = transformers.AutoModel.from_pretrained(name).eval()(**inputs).last_hidden_state
    real = hidden[inputs["attention_mask"].bool()]
    found[name] = {
        "ids": inputs["input_ids"].tolist(),
        "every_128th_feature": real[:, ::128].double().round(decimals=6).tolist(),
    }
Path(__file__).with_name("references.json").write_text(json.dumps(found) + "\n")
