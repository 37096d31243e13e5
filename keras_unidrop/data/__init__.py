"""Text files and TFDS, to tokens, to word dropout, to packed batches. It knows no model."""

from keras_unidrop.data.classification import classification_dataset
from keras_unidrop.data.corpora.multi30k import fetch_multi30k
from keras_unidrop.data.corpora.toy_corpus import write_toy_corpus
from keras_unidrop.data.holdout import hold_out
from keras_unidrop.data.labels import label_names
from keras_unidrop.data.readers.labelled import read_labelled
from keras_unidrop.data.readers.lines import read_lines
from keras_unidrop.data.readers.parallel import read_pairs, read_parallel
from keras_unidrop.data.readers.tfds import read_labelled_tfds, read_tfds
from keras_unidrop.data.stratified import stratified_split
from keras_unidrop.data.tokenization.pretrained_tokenizer import PretrainedTokenizer
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.data.tokenization.translator_tokenizer import TranslatorTokenizer
from keras_unidrop.data.translation import translation_dataset
from keras_unidrop.data.word_dropout_transform import word_dropout

__all__ = [
    "PretrainedTokenizer",
    "Tokenizer",
    "TranslatorTokenizer",
    "classification_dataset",
    "fetch_multi30k",
    "hold_out",
    "label_names",
    "read_labelled",
    "read_labelled_tfds",
    "read_lines",
    "read_pairs",
    "read_parallel",
    "read_tfds",
    "stratified_split",
    "translation_dataset",
    "word_dropout",
    "write_toy_corpus",
]
