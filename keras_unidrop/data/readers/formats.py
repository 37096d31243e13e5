"""Which format a file is in, by its first characters or its suffix."""

import re

from keras_unidrop.data.readers.lines import File
from keras_unidrop.errors import InputError

_AS_TABLE = "Save its table as .csv or .xlsx"
_AS_TEXT = "Save it as plain text with a sentence a line, or as a .csv table"
# What is not read: the suffixes or the start by which it is known, what it is, and what to do.
_UNREAD = (
    (r"\.(srt|vtt|sbv)\n|.*\n(WEBVTT|\[Script Info\]|\d+\s+[\d:,.]+ --> )", "subtitles",
     "Two languages' cues seldom match. Align their text, and save it with a sentence a line"),
    (r"\.ya?ml\n", "YAML, as Rasa's intents are", "Save it as .csv, with a row for each text"),
    (r"\.(conllu?|iob2?)\n", "data for tagging, which is not supported", "Give whole texts"),
    (r"\.(properties|strings|resx)\n", "one language's strings", "Export XLIFF with both"),
    (r".*\n<(?s:(?>.*?</src>).*?)<ref[ >]", "WMT's XML, with both sides in one file",
     "Save the segments of <src> and of <ref> as two text files, for --source and --target"),
    (r"\.arff\n", "Weka's ARFF", _AS_TABLE),
    (r".*\n<(?i:!doctype html|html)\b", "a web page", _AS_TEXT),
    (r".*\n(%PDF-|\{\\rtf)|\.(docx?|odt|pptx?)\n(?s:.*?)\0", "a document", _AS_TEXT),
    (r"\.(xlsb?|ods)\n(?s:.*?)\0", "a spreadsheet, but not .xlsx", _AS_TABLE),
    (r"\.g?mo\n(?s:.*?)\0", "a compiled gettext catalogue", "Give its .po file"),
    (r".*\n(SQLite format 3|ARROW1)|\.arrow\n", "an SQLite or Arrow file", _AS_TABLE),
    (r"\.(pkl|pickle|npy)\n", "a Python object", _AS_TABLE),
    (r"\.(7z|rar)\n|.*\n(?s:.){0,257}\0ustar", "a 7z, RAR or tar archive", "Unpack it first"),
)  # fmt: skip
_XML_FORMATS = {"<tmx": "TMX", "<xliff": "XLIFF", "<seg ": "segments", "<seg>": "segments"}
_XML_START = re.compile(r"<(\?xml|!DOCTYPE|tmx|xliff|mteval|(src|ref|tst)set)\b")
_GETTEXT_START = re.compile(r'(#.*\s+)*+(msgctxt|msgid)\s+"')
_JSON_START = re.compile(r'(\[\s*)?\{\s*"|\[\s*\[\s*"')


def format_of(file: File) -> str:
    """Returns the format's name: "segments" is one side of a corpus in XML, and "text" the rest."""
    if "xl/workbook.xml" in file.parts:
        return "xlsx"
    for pattern, what, advice in _UNREAD:
        if re.match(pattern, f".{file.suffix}\n{file.start}"):
            raise InputError(f"{file.name} cannot be read: it is {what}. {advice}.")
    if file.start.startswith("PAR1") or file.suffix == "parquet":
        return "Parquet"
    if _XML_START.match(file.start) or (file.suffix == "xml" and file.start.startswith("<")):
        if name := next((name for tag, name in _XML_FORMATS.items() if tag in file.start), None):
            return name
        raise InputError(f"{file.name} is XML, but not TMX, XLIFF or IWSLT's. {_AS_TABLE}.")
    if _GETTEXT_START.match(file.start):
        return "gettext"
    return "JSON" if _JSON_START.match(file.start) or file.suffix in ("json", "jsonl") else "text"
