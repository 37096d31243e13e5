import json

import pytest
import support
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.community import registry
from tensorflow_datasets.core.utils import gcs_utils

import keras_unidrop as ud
from keras_unidrop.data.readers.tfds import read_tfds, tfds_splits
from keras_unidrop.errors import InputError

TRAIN = {("Köln", "Cologne"), ("Hallo", "Hello"), ("Welt", "world"), ("ja", "yes")}


class LocalPhrases(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=n) for n in ("de-en", "keyless", "dead"))

    def _info(self):
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.Translation(languages=("de", "en")),
            supervised_keys=None if self.builder_config.name == "keyless" else ("de", "en"),
        )

    def _split_generators(self, dl_manager):
        if self.builder_config.name == "dead":
            raise ConnectionError("the host\nis gone")
        splits = ("train", "validation")
        return {s: self._generate_examples(self.data_dir_root / f"{s}.tsv") for s in splits}

    def _generate_examples(self, path):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
            yield number, dict(zip(("de", "en"), line.split("\t"), strict=True))


@pytest.fixture(autouse=True)
def no_gcs(monkeypatch):
    """Turns TFDS's bucket look-ups on, and fails the test in place of making one."""

    def fail(*_):
        pytest.fail("TFDS was about to contact Google Cloud Storage")

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", False)
    monkeypatch.setattr(gcs_utils, "exists", fail)
    monkeypatch.setattr(registry.DatasetRegistry, "list_builders", fail)


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    train = "Ko\u0308ln\tCologne\nHallo\tHello\nWelt\tworld\nja\tyes\n"
    (folder / "train.tsv").write_text(train, encoding="utf-8")
    (folder / "validation.tsv").write_text("nein\tno\n", encoding="utf-8")
    return folder


def listed(dataset):
    return [(source.decode(), target.decode()) for source, target in dataset.as_numpy_iterator()]


def test_a_builder_gives_pairs_in_a_fixed_order(data_dir):
    pairs = read_tfds("local_phrases/de-en", data_dir=data_dir)
    assert pairs.element_spec == (tf.TensorSpec([], tf.string),) * 2
    assert len(pairs) == 4
    assert set(listed(pairs)) == TRAIN
    assert listed(pairs) == listed(read_tfds("local_phrases", data_dir=data_dir))
    assert listed(read_tfds("local_phrases", "train[:2]", data_dir=data_dir)) == listed(pairs)[:2]


def test_languages_pick_the_direction(data_dir):
    pairs = read_tfds("local_phrases", "validation", languages=("en", "de"), data_dir=data_dir)
    assert listed(pairs) == [("no", "nein")]


@pytest.mark.parametrize("folder", ["local_phrases/de-en/1.0.0", "local_phrases"])
def test_a_prepared_folder_needs_no_builder(data_dir, folder):
    assert tfds_splits("local_phrases", data_dir=data_dir) == ["train", "validation"]
    assert tfds_splits(data_dir / folder) == ["train", "validation"]
    assert set(listed(read_tfds(str(data_dir / folder)))) == TRAIN


def test_evaluate_scores_a_split(data_dir, run_folder):
    flags = "evaluate", run_folder, "--tfds", "local_phrases", "--tfds-dir", data_dir, "--json"
    status, _, err = support.command(*flags)
    assert status == 1 and "split 'test'" in err
    out = support.command(*flags, "--split", "train", "--languages", "de", "en")[1]
    pairs = listed(read_tfds("local_phrases", data_dir=data_dir))
    assert json.loads(out) == ud.load(run_folder).evaluate(*zip(*pairs, strict=True))


def test_a_folder_must_hold_exactly_one_data_set(tmp_path):
    with pytest.raises(InputError, match="no prepared TFDS data set"):
        read_tfds(tmp_path)
    for version in "1.0.0", "2.0.0":
        (tmp_path / version).mkdir()
        (tmp_path / version / "dataset_info.json").write_text("not JSON")
    with pytest.raises(InputError, match="holds 2 data sets"):
        read_tfds(tmp_path)
    with pytest.raises(InputError, match="Prepare it again"):
        read_tfds(tmp_path / "1.0.0")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("local_frases", {}, "Similar names: local_phrases"),
        ("local_phrases/fr-en", {}, "fr-en.*de-en"),
        ("local_phrases", {"split": "test"}, "split 'test'.* It has: train, validation"),
        ("local_phrases", {"languages": ("de", "fr")}, "Text features: de, en"),
        ("local_phrases/keyless", {}, "names no pair.* Text features: de, en"),
        ("local_phrases/dead", {}, "could not download .*the host is gone"),
    ],
)
def test_errors_are_one_paragraph(data_dir, name, options, message):
    with pytest.raises(InputError, match=message) as error:
        read_tfds(name, data_dir=data_dir, **options)
    assert "\n" not in str(error.value)
