"""The `data` settings that say where the data is and how to read it.

All are free, as data counts by its content, not by its paths.
"""

from keras_unidrop.utils import setting
from keras_unidrop.utils.setting import (
    BOOLEAN,
    FILES_OR_DATA,
    FILES_OR_TEXTS,
    free_setting,
    optional,
    text,
)

_SHARED = {
    "tfds": free_setting(
        None, text("NAME"), "in place of files: a TensorFlow Datasets name or folder"
    ),
    "tfds_dir": free_setting(None, text("DIR"), "where TFDS keeps its data"),
    "encoding": free_setting(None, text("NAME"), "the files' encoding (default: UTF-8)"),
    "separator": free_setting(
        None, text("MARK"), "between a table's cells, such as ; or tab (default: find out)"
    ),
    "quote": free_setting(None, text("MARK"), "around its cells, or none (default: find out)"),
    "header": free_setting(None, optional(BOOLEAN), "whether a table has one (default: find out)"),
    "sheet": free_setting(None, text("NAME"), "the sheet of a workbook"),
}
PAIRS = {
    "source": free_setting(None, FILES_OR_DATA, "source sentences, one a line or in IWSLT's XML"),
    "target": free_setting(None, FILES_OR_DATA, "their translations"),
    "pairs": free_setting(
        None,
        FILES_OR_DATA,
        "or: CSV, TSV, JSON, Parquet, xlsx, TMX, XLIFF, gettext or Tatoeba's zip",
    ),
    "valid_source": free_setting(
        None, FILES_OR_DATA, "validation sentences (default: some are held out)"
    ),
    "valid_target": free_setting(None, FILES_OR_DATA, "their translations"),
    "valid_pairs": free_setting(None, FILES_OR_DATA, "or: pairs, as for --pairs"),
    "monolingual_source": free_setting(
        None, FILES_OR_TEXTS, "further sentences in the source language, for self-training"
    ),
    "monolingual_target": free_setting(
        None, FILES_OR_TEXTS, "further sentences in the target language, for back-translation"
    ),
    "languages": free_setting(
        None, optional(setting.TWO_LANGUAGES), "the source's and the target's, such as de en"
    ),
    "columns": free_setting(
        None, optional(setting.TWO_COLUMNS), "or: a table's two, by name or from 0"
    ),
    **_SHARED,
}
LABELLED = {
    "train": free_setting(
        None, FILES_OR_DATA, "CSV, TSV, JSON, Parquet, xlsx, fastText, or a folder of classes"
    ),
    "valid": free_setting(
        None, FILES_OR_DATA, "validation examples (default: a tenth is held out)"
    ),
    "unlabelled": free_setting(
        None, FILES_OR_TEXTS, "texts with no label to learn from: lines, a table, or --train's file"
    ),
    "text": free_setting(None, optional(setting.COLUMNS), "the text's column, or a pair's two"),
    "label": free_setting(
        None,
        optional(setting.COLUMN_OR_COLUMNS),
        "the label's column, by name or from 0, or several of 0s and 1s",
    ),
    "multi_label": free_setting(
        None, optional(BOOLEAN), "whether an example may have several labels (default: find out)"
    ),
    "skip_unlabelled": free_setting(
        None, optional(BOOLEAN), "leave out rows whose label is blank or NA; or take NA for a class"
    ),
    "decimal": free_setting(None, text("MARK"), "in scores such as 1,150: . or ,"),
    "weight": free_setting(None, optional(setting.COLUMN), "the column of the examples' weights"),
    **_SHARED,
}
