"""OpenNMT-tf's training step on its own pipeline of length buckets."""

import opennmt_model
import tensorflow as tf
from turns import JOB, Turns

corpus = JOB["corpus"]
params = {"label_smoothing": 0.1, "average_loss_in_time": True}
model = opennmt_model.build(f"{corpus}/vocabulary.txt", params, dropout=JOB["dropout"])
optimizer = tf.keras.optimizers.legacy.Adam(1e-4, beta_2=0.98)
model.create_variables(optimizer)
dataset = model.examples_inputter.make_training_dataset(
    f"{corpus}/subwords.de",
    f"{corpus}/subwords.en",
    JOB["batch_tokens"],
    batch_type="tokens",
    shuffle_buffer_size=-1,
    length_bucket_width=1,
    maximum_features_length=64,
    maximum_labels_length=64,
)


@tf.function(input_signature=dataset.element_spec)
def step(source: dict, target: dict) -> tf.Tensor:
    model.train(source, target, optimizer)
    return tf.reduce_sum(target["length"])


turns = Turns(
    parameters=sum(weight.shape.num_elements() for weight in model.trainable_weights),
)
for batch in dataset:
    turns.count(int(step(*batch)))
