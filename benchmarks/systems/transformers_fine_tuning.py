"""Hugging Face's classifier with `Trainer`'s defaults: fused AdamW, clipping, and least padding."""

import csv
import itertools
import random
from pathlib import Path

import torch
import transformers
from turns import JOB, Turns

with Path(JOB["train"]).open(newline="", encoding="utf-8") as file:
    _, *rows = csv.reader(file)
labels, size = sorted({label for _, label in rows}), JOB["batch_size"]
tokenizer = transformers.AutoTokenizer.from_pretrained(JOB["pretrained"])
model = transformers.AutoModelForSequenceClassification.from_pretrained(
    JOB["pretrained"], num_labels=len(labels)
).train()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

examples = [{**tokenizer(text), "labels": labels.index(label)} for text, label in rows]
random.Random(1).shuffle(examples)
if JOB["by_length"]:  # As `Trainer` groups them: sorted within each 50 batches.
    groups = [examples[start : start + 50 * size] for start in range(0, len(examples), 50 * size)]
    examples = [e for group in groups for e in sorted(group, key=lambda e: len(e["input_ids"]))]
starts = range(0, len(examples), size)
batches = [tokenizer.pad(examples[i : i + size], return_tensors="pt") for i in starts]
random.Random(1).shuffle(batches)

turns = Turns()
for batch in itertools.cycle(batches):
    with torch.autocast("cpu", torch.bfloat16, enabled=JOB["bfloat16"]):
        loss = model(**batch).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    turns.count(len(batch["labels"]))
