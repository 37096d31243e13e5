"""Two-stage word dropout in a `tf.data` pipeline of your own. The sentences are model-written."""

import tensorflow as tf

import keras_unidrop as ud

reviews = tf.data.Dataset.from_tensor_slices(
    {
        "text": ["the soup was not warm and came late", "a quiet room with a view of the sea"],
        "label": [0, 1],
    }
)
# Losing "not" would turn a label around. The noise comes after the cache, so each epoch differs.
noisy = reviews.cache().apply(
    ud.data.word_dropout(0.5, 0.2, fields="text", protected_tokens=["not"], seed=1)
)
for epoch in range(1, 5):
    for review in noisy.as_numpy_iterator():
        print(f"epoch {epoch}, label {review['label']}: {review['text'].decode()}")

# Ids work alike. A padded batch keeps its shape.
batches = tf.data.Dataset.from_tensors([[2, 11, 12, 13, 14, 3], [2, 15, 16, 3, 0, 0]])
for batch in batches.apply(ud.data.word_dropout(0.0, 0.5, protected_ids=(0, 2, 3), seed=1)):
    print(batch.numpy())
