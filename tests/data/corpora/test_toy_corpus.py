import re

import pytest

from keras_unidrop.data.corpora.toy_corpus import write_toy_corpus
from keras_unidrop.errors import InputError


def read(files):
    def lines(path):
        return path.read_text(encoding="utf-8").splitlines()

    return {split: list(zip(*map(lines, paths), strict=True)) for split, paths in files.items()}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return read(write_toy_corpus(tmp_path_factory.mktemp("toy")))


def test_sizes_and_no_shared_sentence(corpus):
    assert {split: len(corpus[split]) for split in corpus} == {
        "train": 8000,
        "valid": 200,
        "test": 200,
    }
    assert len({text for pairs in corpus.values() for pair in pairs for text in pair}) == 2 * 8400


def test_every_test_word_occurs_in_training(corpus):
    def words(split):
        return {word for pair in corpus[split] for word in re.findall(r"\w+", " ".join(pair))}

    assert words("valid") | words("test") <= words("train")


def test_the_seed_decides_and_the_files_are_labelled(corpus, tmp_path):
    assert read(write_toy_corpus(tmp_path / "new" / "folder")) == corpus
    assert read(write_toy_corpus(str(tmp_path), seed=1))["test"] != corpus["test"]
    assert "model-written" in (tmp_path / "README.txt").read_text()


@pytest.mark.parametrize(
    ("english", "german"),
    [
        (r"^A young man ", r"^Ein junger Mann "),
        (r"^The happy child ", r"^Das glückliche Kind "),
        (r"\ban old dog", r"einen alten Hund|einem alten Hund"),
        (r"(helps|thanks) the woman\.", r"(hilft|dankt|der Frau) .*(Frau|hilft|dankt)\."),
        (r"^Sometimes he eats ", r"^Manchmal isst er "),
        (r"^Yesterday we bought ", r"^Gestern haben wir .* gekauft\.$"),
        (r"because she sees ", r", weil sie .* sieht\.$"),
        (r"because he found ", r", weil er .* gefunden hat\.$"),
        (r"^Why did she ", r"^Warum hat sie .*\?$"),
        (r"^Does the .* read ", r"^Liest (der|die|das) .*\?$"),
    ],
)
def test_the_grammar(corpus, english, german):
    found = [source for source, target in corpus["train"] if re.search(english, target)]
    assert found
    assert [source for source in found if not re.search(german, source)] == []


def test_the_number_of_training_pairs_can_be_chosen(tmp_path):
    small = read(write_toy_corpus(tmp_path, train_size=30))
    assert [len(pairs) for pairs in small.values()] == [30, 200, 200]
    assert "30 in train" in (tmp_path / "README.txt").read_text()
    for size in (0, 10**9):
        with pytest.raises(InputError, match="train_size"):
            write_toy_corpus(tmp_path, train_size=size)


def test_an_unwritable_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write the toy corpus"):
        write_toy_corpus(tmp_path / "file")
