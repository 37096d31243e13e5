"""Our `model.fit` of a pretrained model, with the default rates and nothing set for speed."""

import keras
from turns import JOB, Turns

import keras_unidrop as ud

flags = {**JOB, "precision": "auto" if JOB["bfloat16"] else "float32"}
del flags["bfloat16"]
if "train" in flags:
    setup = ud.prepare_classifier(**flags, fit_head=False)
else:
    setup = ud.prepare(**flags, copy=False)
model, train = setup.model, setup.train


class Count(keras.callbacks.Callback):
    labels = 0.0

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        turns.count(model.progress.token_count - self.labels)
        self.labels = model.progress.token_count


turns = Turns()
model.fit(train, epochs=10**6, callbacks=[Count()], verbose=0)
