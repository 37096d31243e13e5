"""Hugging Face's models with `Trainer`'s defaults: fused AdamW, clipping, and least padding."""

import itertools
import random

import torch
from transformers_task import classifies, collate, examples, model
from turns import JOB, Turns


def by_count(size: int, by_length: bool) -> list[list[dict]]:
    """Groups by length as `Trainer` does, which sorts within each 50 batches."""
    parts = [examples[start : start + 50 * size] for start in range(0, len(examples), 50 * size)]
    ordered = [e for part in parts for e in sorted(part, key=lambda e: len(e["input_ids"]))]
    chosen = ordered if by_length else examples
    return [chosen[start : start + size] for start in range(0, len(chosen), size)]


def by_tokens(most: int) -> list[list[dict]]:
    """Groups pairs of similar length, with at most so many positions on each side."""

    def lengths(example: dict) -> list[int]:
        return sorted((len(example["input_ids"]), len(example["labels"])), reverse=True)

    groups: list[list[dict]] = [[]]
    for example in sorted(examples, key=lengths):
        if (len(groups[-1]) + 1) * lengths(example)[0] > most:
            groups.append([])
        groups[-1].append(example)
    return groups


if classifies:
    groups, options = by_count(JOB["batch_size"], JOB["by_length"]), {}
else:
    groups, options = by_tokens(JOB["batch_tokens"]), {"use_cache": False}
random.Random(1).shuffle(groups)
optimizer = torch.optim.AdamW(model.train().parameters(), 1e-4, fused=True)
batches = [*map(collate, groups)]

turns = Turns()
for batch in itertools.cycle(batches):
    with torch.autocast("cpu", torch.bfloat16, enabled=JOB["bfloat16"]):
        loss = model(**batch, **options).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    turns.count(int((batch["labels"] >= 0).sum()))
