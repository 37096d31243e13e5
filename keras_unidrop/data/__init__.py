"""Text files and TFDS, to tokens, to word dropout, to packed batches. It knows no model."""

from keras_unidrop.data.dropout import word_dropout
from keras_unidrop.data.holdout import hold_out
from keras_unidrop.data.lines import read_lines
from keras_unidrop.data.multi30k import fetch_multi30k
from keras_unidrop.data.parallel import read_parallel, read_tsv
from keras_unidrop.data.tfds import read_tfds
from keras_unidrop.data.tokenizer import Tokenizer
from keras_unidrop.data.toy_corpus import write_toy_corpus
from keras_unidrop.data.translation import translation_dataset

__all__ = [
    "Tokenizer",
    "fetch_multi30k",
    "hold_out",
    "read_lines",
    "read_parallel",
    "read_tfds",
    "read_tsv",
    "translation_dataset",
    "word_dropout",
    "write_toy_corpus",
]
