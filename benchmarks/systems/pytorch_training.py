"""PyTorch's `nn.Transformer` with fused Adam on length-sorted batches, eager or compiled."""

import itertools
import json
from pathlib import Path

import torch
from torch import nn
from turns import JOB, Turns

width, rate = JOB["hidden_dim"], JOB["dropout"]
embedding = nn.Embedding(JOB["vocabulary_size"], width)
nn.init.normal_(embedding.weight, std=width**-0.5)
transformer = nn.Transformer(
    width,
    JOB["num_heads"],
    JOB["num_encoder_layers"],
    JOB["num_decoder_layers"],
    JOB["intermediate_dim"],
    rate,
    batch_first=True,
    norm_first=JOB["normalize_first"],
)
angles = torch.arange(64)[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width)
positions = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
parameters = [*embedding.parameters(), *transformer.parameters()]
optimizer = torch.optim.Adam(parameters, 1e-4, betas=(0.9, 0.98), fused=True)


def embed(ids: torch.Tensor) -> torch.Tensor:
    return nn.functional.dropout(embedding(ids) * width**0.5 + positions[: ids.shape[1]], rate)


def features(source: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return transformer(
        embed(source),
        embed(nn.functional.pad(labels[:, :-1], (1, 0), value=2)),
        tgt_mask=nn.Transformer.generate_square_subsequent_mask(labels.shape[1]),
        tgt_is_causal=True,
        src_key_padding_mask=source == 0,
        memory_key_padding_mask=source == 0,
    )


def loss(hidden: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(hidden @ embedding.weight.T, labels, label_smoothing=0.1)


if JOB.get("compiled"):
    # A layer at a time, as the whole model takes over ten minutes to compile.
    for layer in (*transformer.encoder.layers, *transformer.decoder.layers):
        layer.forward = torch.compile(layer.forward, dynamic=True)
    loss = torch.compile(loss, dynamic=True)


def step(source: torch.Tensor, labels: torch.Tensor) -> None:
    real = labels != 0
    with torch.autocast("cpu", torch.bfloat16, enabled=JOB["bfloat16"]):
        mean = loss(features(source, labels)[real], labels[real])
    mean.backward()
    optimizer.step()
    optimizer.zero_grad()


stored = json.loads(Path(JOB["corpus"], "batches.json").read_text())
batches = [[torch.tensor(side) for side in batch] for batch in stored]
turns = Turns(parameters=sum(parameter.numel() for parameter in parameters))
for source, labels in itertools.cycle(batches):
    step(source, labels)
    turns.count(int(labels.count_nonzero()))
