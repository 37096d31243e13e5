"""UniDrop's dropouts and the Transformer's blocks, for any Keras model and backend."""

from keras_unidrop.dropout.features import FeatureDropout
from keras_unidrop.dropout.heads import DropHead, HeadMask
from keras_unidrop.dropout.layer_drop import LayerDrop
from keras_unidrop.dropout.words import WordDropout
from keras_unidrop.layers.attention import MultiHeadAttention
from keras_unidrop.layers.blocks import TransformerDecoder, TransformerEncoder
from keras_unidrop.layers.embeddings import PositionEmbedding, TiedEmbedding
from keras_unidrop.layers.feed_forward import FeedForward

__all__ = [
    "DropHead",
    "FeatureDropout",
    "FeedForward",
    "HeadMask",
    "LayerDrop",
    "MultiHeadAttention",
    "PositionEmbedding",
    "TiedEmbedding",
    "TransformerDecoder",
    "TransformerEncoder",
    "WordDropout",
]
