import collections
import csv
import gzip
import io
import json

import numpy as np
import pytest
import support
import tensorflow_datasets as tfds
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.examples import as_list

ROWS = [
    ('She said "no", twice', "bad"),
    ("Grüße aus Köln; bis bald", "good"),
    ("a plain one", "good"),
    ("the last of them", "bad"),
]
EXPECTED = [((text,), label) for text, label in ROWS]
DATA = support.ROOT.parent / "shared" / "data"


def table(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **options).writerows(rows)
    return out.getvalue()


def read(folder, content, name="data", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return as_list(ud.data.read_labelled(folder / name, **options))


HEAD = ("text", "label")
FILES = {
    "csv": table([HEAD, *ROWS]),
    "semicolons": table([HEAD, *ROWS], ";"),
    "all quoted": table([HEAD, *ROWS], quoting=csv.QUOTE_ALL),
    "tsv": table([HEAD, *ROWS], "\t"),
    "no header": table(ROWS),
    "unknown header": table([("Satz", "Urteil"), *ROWS]),
    "title": table([["Reviews of May"], [], ("TEXT ", "Label"), *ROWS]),
    "padded title": table([["Reviews of May", ""], HEAD, *ROWS], "\t"),
    "padded title, unknown header": table([["May", ""], ("message", "mood"), *ROWS]),
    "a form's header": table([("Please describe your problem", "Category"), *ROWS]),
    "label_id": table([("text", "label_id", "source"), *((*row, "web") for row in ROWS)]),
    "bars": table([HEAD, *ROWS], "|"),
    "long tsv cells": table([HEAD, *((a.replace(" ", "\n"), b) for a, b in ROWS)], "\t"),
    "empty rows": table([HEAD, ROWS[0], [], ["", ""], *ROWS[1:], []]),
    "repeated header": table([HEAD, *ROWS[:2], HEAD, *ROWS[2:]]),
    "row numbers": table([("", "label", "text"), *((i, b, a) for i, (a, b) in enumerate(ROWS))]),
    "quoted newline": table([HEAD, *ROWS]).replace("a plain one", '"a plain\none"'),
    "json lines": "\n\n".join(json.dumps({"Text": a, "label": b, "id": 1}) for a, b in ROWS),
    "label text": "".join(f"{label} {text}\n" for text, label in ROWS),
    "fasttext": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "utf-16": table([HEAD, *ROWS], "\t").encode("utf-16"),
    "gzip and bom": gzip.compress(table([HEAD, *ROWS]).encode("utf-8-sig"), mtime=0),
}


@pytest.mark.parametrize("name", FILES)
def test_an_ordinary_file_gives_the_clean_result(tmp_path, name):
    assert read(tmp_path, FILES[name]) == EXPECTED


TEXT = st.text("ab ,;\"'ä", min_size=1, max_size=12).map(str.strip).filter(bool)


@given(st.lists(st.tuples(TEXT, st.sampled_from("xy")), min_size=1), st.sampled_from(",;"))
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, delimiter):
    found = read(tmp_path_factory.mktemp("csv"), table([HEAD, *rows], delimiter), "a.csv")
    assert found == [((text,), label) for text, label in rows]


def test_glues_layouts(tmp_path):
    mrpc = (
        '\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t7\t8\t" Yes\tso\n0\t5\t6\tb\tc "\n'
    )
    assert read(tmp_path, mrpc) == [(('" Yes', "so"), "1"), (("b", 'c "'), "0")]
    scored = "index\tgenre\tsentence1\tsentence2\tscore\n0\tnews\ta\tb\t4.750\n"
    assert read(tmp_path, scored) == [(("a", "b"), "4.750")]
    cola = "gj04\t1\t\tThe sun rose.\ngj04\t0\t*\tRose sun the.\n"
    assert read(tmp_path, cola, label=1) == [(("The sun rose.",), "1"), (("Rose sun the.",), "0")]
    trec = "NUM:dist How far is it ?\nNUM:dist How long ?\n"
    assert read(tmp_path, trec, label="coarse")[1] == (("How long ?",), "NUM")


def test_the_guess_is_logged(tmp_path, caplog):
    with caplog.at_level("INFO", "keras_unidrop"):
        read(tmp_path, "question,answer,label\nwhy not,it is so,yes\n")
    assert "text in column 'question'" in caplog.text and "text in column 'answer'" in caplog.text
    assert read(tmp_path, "text_pair,text,label\nb,a,x\n") == [(("a", "b"), "x")]


def test_slips_get_a_warning(tmp_path, caplog):
    rows = read(tmp_path, "text,label\na,Yes\n,yes\nb,no\nc,yes\n")
    assert [label for _, label in rows] == ["yes", "yes", "no", "yes"]
    assert (
        "line 3: the first of 1 blank" in caplog.text and "usual spelling: {'Yes'}" in caplog.text
    )


def test_a_label_called_question_is_not_a_header(tmp_path):
    assert len(read(tmp_path, "why not,question\nit is so,claim\nand who,question\n")) == 3
    assert len(read(tmp_path, "it is so,claim\nwhy not,question\nit was so,claim\n")) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("title,body,label\na b c,d e f,x\n", {}, r"--text.*0: 'title', 1: 'body', 2: 'label'"),
        ("text,topic,mood\na b,x,y\n", {}, r"--label.*1: 'topic', 2: 'mood'"),
        ("text,label\na b,x\n", {"text": "body"}, "no single column 'body'"),
        ("text,label\na b,x\n", {"text": 1, "label": 1}, "different columns"),
        ("text,label\na,x\nb, c,x\nd,y\n", {}, "line 3: expected 2 columns, found 3"),
        ("text,label\na,x\nb,\n", {}, "line 3: the label is blank"),
        ('text,label\na,x\nb,y\n"c,x\nd,y\n', {}, "line 4: this is not valid CSV"),
        ('{"text": "a", "label": 1}\n[1]\n', {}, "line 2: JSON Lines"),
        ("Just some prose.\nAnd some more.\n", {}, "has one column"),
        ("".join(f"{word} is here\n" for word in "AAAAAABBBCDE"), {}, "has one column"),
        ("__label__a __label__b c\n", {"multi_label": False}, "line 1: .* is 2 labels"),
        ("text,label\n,x\n,y\n", {}, "column 'text' has no text"),
        ("text,label\n", {}, "no rows"),
        ("text,label\nKöln,x\n".encode("cp1252"), {}, "line 2.*--encoding"),
    ],
)
def test_an_unclear_file_is_explained(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, **options)


@pytest.mark.skipif(not DATA.is_dir(), reason="The real data is not beside the checkout.")
@pytest.mark.parametrize(
    ("files", "counts", "classes", "options"),
    [
        ("banking77/%s.csv train test", [10003, 3080], 77, {}),
        ("trec/%s.label train_5500 TREC_10", [5452, 500], 6, {"label": "coarse", "encoding": "l1"}),
        ("sst2/stsa.binary.%s train dev test", [6920, 872, 1821], 2, {}),
        ("glue/RTE/%s.tsv train dev", [2490, 277], 2, {}),
        ("glue/MRPC/%s.tsv train dev", [3668, 408], 2, {}),
        ("glue/CoLA/%s.tsv train dev", [8551, 1043], 2, {"label": 1}),
        ("glue/STS-B/%s.tsv train dev", [5749, 1500], 0, {}),
    ],
)
def test_the_real_sets_have_their_row_counts(files, counts, classes, options):
    pattern, *splits = files.split()
    sets = [ud.data.read_labelled(DATA / (pattern % split), **options) for split in splits]
    assert [len(examples) for examples in sets] == counts
    assert len(ud.data.label_names(sets[0]) or ()) == classes


class LocalGlue(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {name: tfds.features.Text() for name in ("sentence1", "sentence2")}
        features["label"] = tfds.features.ClassLabel(names=["no", "yes"])
        features["idx"] = tfds.features.Scalar(np.int32)
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples([0, 1]), "test": self._generate_examples([-1])}

    def _generate_examples(self, labels):
        for i, label in enumerate(labels):
            yield i, {"idx": i, "sentence1": f"a {i}", "sentence2": "b", "label": label}


def test_tfds_in_glues_layout_and_its_hidden_labels(tmp_path, tokenizer):
    train, test = (
        ud.data.read_labelled_tfds("local_glue", s, data_dir=tmp_path) for s in ("train", "test")
    )
    assert sorted(as_list(train)) == [(("a 0", "b"), "no"), (("a 1", "b"), "yes")]
    with pytest.raises(ValueError, match="GLUE's hidden test"):
        ud.data.label_names(test)

    model = support.small_classifier(tokenizer.vocabulary_size, 2, labels=["no", "yes"])
    classifier = ud.Classifier(model, tokenizer, pairs=True)
    classifier.save(tmp_path / "run")
    flags = "evaluate", tmp_path / "run", "--tfds", "local_glue", "--tfds-dir", tmp_path, "--json"
    assert "GLUE's hidden test" in support.command(*flags)[2]
    assert json.loads(support.command(*flags, "--split", "train")[1]) == classifier.evaluate(train)


def test_labels_are_classes_or_scores():
    def names(*labels, **options):
        return ud.data.label_names(support.examples([("a", x) for x in labels]), **options)

    assert names("10", "9", "9") == names(10, 9) == ["9", "10"]
    assert names("1", "2,5") is None and names(1, 2, regression=True) is None
    with pytest.raises(ValueError, match="needs two"):
        names("same", "same")


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6).filter(lambda c: max(c) > 10))
def test_a_stratified_split_keeps_the_proportions_and_loses_nothing(counts):
    rows = [(f"{label} {i}", f"c{label}") for label, n in enumerate(counts) for i in range(n)]
    train, valid = map(as_list, ud.data.stratified_split(support.examples(rows), 0.2))
    assert sorted(train + valid) == sorted(((text,), label) for text, label in rows)
    held = collections.Counter(label for _, label in valid)
    for label, count in enumerate(counts):
        assert held[f"c{label}"] < count and abs(held[f"c{label}"] - 0.2 * count) <= 2
