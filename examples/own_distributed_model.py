"""The compiled, distributed step for a model of your own: list `TrainerMixin` before `Model`.

    python examples/own_distributed_model.py [DEVICES]

With no GPU, "2" makes two logical CPU devices. With TF_CONFIG set, it joins that cluster.
"""

import sys

import keras
import numpy as np

import keras_unidrop as ud

strategy = ud.training.find_strategy(*sys.argv[1:])


class Tagger(ud.training.TrainerMixin, keras.Model):
    """Tags each token. The loss is a mean over real tokens, however they fall on the replicas."""


with strategy.scope():
    ids = keras.Input((12,), dtype="int32")
    hidden = keras.layers.Embedding(50, 16, mask_zero=True)(ids)
    hidden = ud.layers.FeatureDropout(0.1, seed=1)(hidden)
    model = Tagger(ids, keras.layers.Dense(2)(hidden))
    model.compile(
        keras.optimizers.AdamW(0.05, global_clipnorm=1.0),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        accumulation_steps=2,
    )

generator = np.random.default_rng(1)
lengths = generator.integers(1, 13, (1024, 1))
tokens = generator.integers(1, 50, (1024, 12)) * (np.arange(12) < lengths)
model.fit(tokens, tokens % 2, batch_size=64, epochs=3, verbose=2)
print(f"{strategy.num_replicas_in_sync} replica(s), loss {model.progress.history[-1]['loss']:.3f}")
