"""UniDrop's dropouts and the Transformer's blocks, for any Keras model and backend."""

from keras_unidrop.layers.attention import MultiHeadAttention
from keras_unidrop.layers.decoder import TransformerDecoder
from keras_unidrop.layers.drop_head import DropHead
from keras_unidrop.layers.encoder import TransformerEncoder
from keras_unidrop.layers.feature_dropout import FeatureDropout
from keras_unidrop.layers.feed_forward import FeedForward
from keras_unidrop.layers.head_mask import HeadMask
from keras_unidrop.layers.layer_drop import LayerDrop
from keras_unidrop.layers.positions import PositionEmbedding
from keras_unidrop.layers.tied_embedding import TiedEmbedding
from keras_unidrop.layers.word_dropout import WordDropout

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
