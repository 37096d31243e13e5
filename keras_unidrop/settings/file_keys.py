"""The `data` settings that say where the data is and how to read it.

All are free, as data counts by its content, not by its paths.
"""

from keras_unidrop.utils import setting
from keras_unidrop.utils.setting import (
    BOOLEAN,
    free_setting,
    optional,
    text,
)

_FILE = text("F")

_SHARED = {
    "tfds": free_setting(
        None, text("NAME"), "in place of files: a TensorFlow Datasets name or folder"
    ),
    "tfds_dir": free_setting(None, text("DIR"), "where TFDS keeps its data"),
    "encoding": free_setting(None, text("NAME"), "the files' encoding (default: UTF-8)"),
}
PAIRS = {
    "source": free_setting(None, _FILE, "source sentences, one a line"),
    "target": free_setting(None, _FILE, "their translations"),
    "tsv": free_setting(None, _FILE, "or: one tab-separated file"),
    "valid_source": free_setting(None, _FILE, "validation sentences (default: some are held out)"),
    "valid_target": free_setting(None, _FILE, "their translations"),
    "valid_tsv": free_setting(None, _FILE, "or: one tab-separated file"),
    "columns": free_setting([0, 1], setting.TWO_COLUMNS, "the TSV's two, by name or from 0"),
    "header": free_setting(None, optional(BOOLEAN), "whether the TSV has one (default: find out)"),
    "languages": free_setting(None, optional(setting.TWO_LANGUAGES), "the TFDS source and target"),
    **_SHARED,
}
LABELLED = {
    "train": free_setting(None, _FILE, "CSV, TSV, JSON Lines or `label text` lines"),
    "valid": free_setting(None, _FILE, "validation examples (default: a tenth is held out)"),
    "text": free_setting(None, optional(setting.COLUMNS), "the text's column, or a pair's two"),
    "label": free_setting(None, optional(setting.COLUMN), "the label's column, by name or from 0"),
    "multi_label": free_setting(
        None, optional(BOOLEAN), "whether an example may have several labels (default: find out)"
    ),
    "weight": free_setting(None, optional(setting.COLUMN), "the column of the examples' weights"),
    **_SHARED,
}
