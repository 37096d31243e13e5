"""`generate`, at its best: on batches of sentences with similar lengths."""

from pathlib import Path

import transformers
from turns import JOB, translate_in_turns

tokenizer = transformers.AutoTokenizer.from_pretrained(JOB["model"])
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(JOB["model"]).eval()


def translate(lines: list[str]) -> list[str]:
    ids = tokenizer([JOB["prefix"] + line for line in lines])["input_ids"]
    order, found = sorted(range(len(lines)), key=lambda row: len(ids[row])), {}
    for start in range(0, len(order), 32):
        rows = order[start : start + 32]
        batch = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
        outputs = model.generate(**batch, num_beams=JOB["beam_size"], max_new_tokens=128)
        found |= dict(
            zip(rows, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True)
        )
    return [found[row] for row in range(len(lines))]


translate_in_turns(translate, Path(JOB["source"]))
