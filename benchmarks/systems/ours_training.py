"""Our `model.fit` on our pipeline, with nothing set for speed."""

import os
from pathlib import Path

import keras
from turns import JOB, Turns

import keras_unidrop as ud

if "cache" in JOB:
    os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={JOB['cache']}"
corpus = Path(JOB["corpus"])
rates = ud.UniDropConfig.off() if JOB.get("plain") else ud.UniDropConfig()
tokenizer = ud.data.Tokenizer.load(corpus / "tokenizer.model")
pairs = ud.data.read_parallel(corpus / "train.de", corpus / "train.en")
train = ud.data.translation_dataset(
    pairs, tokenizer, unidrop=rates, batch_tokens=JOB["batch_tokens"], seed=1
)
model = ud.models.Transformer.from_preset(JOB["preset"], tokenizer.vocabulary_size, unidrop=rates)
model.compile(precision="auto" if JOB["bfloat16"] else "float32")


class Count(keras.callbacks.Callback):
    def on_train_begin(self, logs: dict | None = None) -> None:
        self._turns = Turns(parameters=model.count_params())
        self._labels = 0.0

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self._turns.count(model.progress.token_count - self._labels)
        self._labels = model.progress.token_count


model.fit(train, epochs=10**6, callbacks=[Count()], verbose=0)
