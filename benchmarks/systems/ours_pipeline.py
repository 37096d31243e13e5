"""Our pipeline alone, with word dropout and packing. Each turn is one epoch."""

import time

import tensorflow as tf
from turns import JOB, Turns

import keras_unidrop as ud

tokenizer = ud.data.Tokenizer.load(JOB["tokenizer"])
start = time.perf_counter()
pairs = ud.data.read_parallel(*JOB["files"])
train = ud.data.translation_dataset(
    pairs, tokenizer, unidrop=ud.UniDropConfig(), batch_tokens=JOB["batch_tokens"]
)
preparing = time.perf_counter() - start
tokens = sum(int(tf.math.count_nonzero(labels)) for _, labels in train)
turns = Turns(warm_up_steps=1, preparing_seconds=round(preparing, 1), epoch_tokens=tokens)
while True:
    for _ in train:
        pass
    turns.count(tokens)
