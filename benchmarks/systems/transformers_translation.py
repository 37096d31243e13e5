"""Hugging Face's translator with fused AdamW and clipping, on batches grouped by length."""

import itertools
import random
from pathlib import Path

import torch
import transformers
from turns import JOB, Turns

tokenizer = transformers.AutoTokenizer.from_pretrained(JOB["pretrained"])
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(JOB["pretrained"]).train()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
collate = transformers.DataCollatorForSeq2Seq(tokenizer, model)


def lengths(example: dict) -> list[int]:
    return sorted((len(example["input_ids"]), len(example["labels"])), reverse=True)


sides = (Path(JOB[side]).read_text("utf-8").splitlines() for side in ("source", "target"))
examples = [tokenizer(JOB["source_prefix"] + s, text_target=t) for s, t in zip(*sides, strict=True)]
groups: list[list] = [[]]
for example in sorted(examples, key=lengths):
    if (len(groups[-1]) + 1) * lengths(example)[0] > JOB["batch_tokens"]:
        groups.append([])
    groups[-1].append(example)
random.Random(1).shuffle(groups)

turns = Turns()
for batch in map(collate, itertools.cycle(groups)):
    with torch.autocast("cpu", torch.bfloat16, enabled=JOB["bfloat16"]):
        loss = model(**batch, use_cache=False).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    turns.count(int((batch["labels"] >= 0).sum()))
