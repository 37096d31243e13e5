"""Our `model.fit` of a pretrained encoder, with the default rates and nothing set for speed."""

import keras
from turns import JOB, Turns

import keras_unidrop as ud

setup = ud.prepare_classifier(
    train=JOB["train"], pretrained=JOB["encoder"], batch_size=JOB["batch_size"], fit_head=False
)
model, train = setup.model, setup.train


class Count(keras.callbacks.Callback):
    labels = 0.0

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        turns.count(model.progress.token_count - self.labels)
        self.labels = model.progress.token_count


turns = Turns()
model.fit(train, epochs=10**6, callbacks=[Count()], verbose=0)
