import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The tests' models are so small that compiling them takes far longer than running them.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)

import pytest
import tensorflow as tf
from hypothesis import settings

# Two logical CPU devices stand in for two GPUs. TensorFlow fixes them when it first runs.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
gc.set_threshold(50_000)  # Importing and tracing make millions of objects that stay.
tf.debugging.disable_traceback_filtering()  # It wraps every operation.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

import support  # noqa: E402

import keras_unidrop as ud  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def short_garbage_collections():
    """Traced graphs stay alive, and each full collection would go through them all again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def two_replicas():
    return ud.training.find_strategy("cpu:0,cpu:1")


@pytest.fixture
def eager(monkeypatch):
    """Runs steps untraced, for a test of a few of them that is not about compiling."""
    always = property(lambda model: True, lambda model, value: None)
    monkeypatch.setattr(ud.training.TrainerMixin, "run_eagerly", always, raising=False)


@pytest.fixture(scope="session")
def tokenizer():
    pytest.importorskip("tensorflow_text")
    return ud.data.Tokenizer.train(support.PAIRS, vocabulary_size=400)


@pytest.fixture(scope="session")
def overfitted(tokenizer):
    """A translator that knows `support.PAIRS` by heart. Tests must not change it."""
    rates = ud.UniDropConfig(residual=0.0)
    data = ud.data.translation_dataset(support.pairs(), tokenizer, unidrop=rates, batch_tokens=256)
    model = support.small_model(tokenizer.vocabulary_size, rates, hidden_dim=32, num_heads=4)
    model.compile(ud.training.adam(0.02, 40), jit_compile=False)
    model.fit(data.repeat(), steps_per_epoch=500, verbose=0)
    return ud.Translator(model, tokenizer)


@pytest.fixture(scope="session")
def run_folder(overfitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "run"
    overfitted.save(folder)
    return folder


@pytest.fixture(scope="session")
def export_folder(overfitted, tmp_path_factory):
    return overfitted.export(tmp_path_factory.mktemp("serving"), check=False)
