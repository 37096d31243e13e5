"""Our `model.fit` of a pretrained encoder, with the default rates and nothing set for speed."""

import keras
from turns import JOB, Turns

import keras_unidrop as ud

examples = ud.data.read_labelled(JOB["train"])
labels = ud.data.label_names(examples)
rates = ud.auto_rates("classification", examples=len(examples), epochs=6, pretrained=True)
tokenizer = ud.data.PretrainedTokenizer.from_pretrained(JOB["encoder"])
train = ud.data.classification_dataset(
    examples, tokenizer, labels, unidrop=rates, batch_size=JOB["batch_size"]
)
model = ud.models.TransformerClassifier.from_pretrained(
    JOB["encoder"], tokenizer, labels=labels, unidrop=rates
)
model.compile()


class Count(keras.callbacks.Callback):
    labels = 0.0

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        turns.count(model.progress.token_count - self.labels)
        self.labels = model.progress.token_count


# One batch of each shape goes first, so that the warm-up compiles them all.
shapes = {tuple(keras.tree.flatten(batch)[0].shape): batch for batch in train}
turns = Turns(warm_up_steps=len(shapes) + 2)
for batch in shapes.values():
    model.train_on_batch(*batch)
    turns.count(0)
model.fit(train, epochs=10**6, callbacks=[Count()], verbose=0)
