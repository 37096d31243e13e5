import json
import sys

import keras
import numpy as np
import pytest
import stock_models
import support
import tensorflow as tf
from keras import layers
from stock_models import CLASSES, HEADS, IDS, INNER, WIDTH, WORDS

import keras_unidrop as ud

NONE = support.NO_DROPOUT
BLANK = ud.UniDropConfig(data_mode="blank", head=0.1)
LABELS = IDS[:, 0] % CLASSES
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@pytest.mark.parametrize("make", [stock_models.tutorial, stock_models.inline])
def test_a_model_whose_blocks_are_all_dropped_is_its_embedding_and_head(make):
    model, _ = make()
    ud.apply(model, NONE.replace(encoder_layer=0.999999))
    expected = model.layers[-1](keras.ops.mean(model.layers[1](IDS), 1))
    support.assert_all_close(model(IDS, training=True), expected, 1e-6)


def test_a_stock_block_gets_the_dropouts_of_our_own(monkeypatch):
    """With equal weights and a mask that depends only on the rate, both give equal outputs."""

    def fixed_mask(self, inputs, training=False):
        draws = np.random.default_rng(0).random(np.prod(inputs.shape)).reshape(inputs.shape)
        return inputs * ((draws >= self.rate) / (1 - self.rate)).astype("float32")

    rates = NONE.replace(residual=0.05, attention=0.15, activation=0.25, qkv=0.35)
    x = np.random.default_rng(1).normal(size=(3, 5, WIDTH)).astype("float32")
    ours = ud.layers.TransformerEncoder(
        INNER, HEADS, unidrop=rates, activation="gelu", layer_norm_epsilon=1e-3
    )
    stock = keras.Sequential([keras.Input(x.shape[1:]), stock_models.TutorialBlock()])
    clean = ours(x)
    stock.set_weights(
        [a.reshape(w.shape) for a, w in zip(ours.get_weights(), stock.weights, strict=True)]
    )
    ud.apply(stock, rates)
    monkeypatch.setattr(ud.layers.FeatureDropout, "call", fixed_mask)
    noisy = ours(x, training=True)
    assert support.largest_change(noisy, clean) > 0.1
    support.assert_all_close(stock(x, training=True), noisy)


def test_a_models_own_dropout_counts_towards_the_rate():
    model, _ = stock_models.tutorial(rate=0.2)
    seen = []
    head = model.get_layer("head")
    head.call = lambda inputs, call=head.call, **_: seen.append(inputs) or call(inputs)
    for rate, expected, note in ((0.5, 0.5, "(with its own 0.2)"), (0.1, 0.2, "(its own)")):
        ud.apply(model, NONE.replace(output=rate), seed=1)
        model(np.tile(IDS, (20, 1)), training=True)
        assert np.mean(np.asarray(seen[-1]) == 0) == pytest.approx(expected, abs=0.03)
        assert note in ud.describe(model)


def test_plain_fit_under_xla_gets_new_noise_and_the_file_loads_without_this_package(tmp_path):
    model, _ = stock_models.inline()
    model.compile(keras.optimizers.SGD(0.0), LOSS, jit_compile=True)

    def losses():
        return model.fit(IDS, LABELS, epochs=3, shuffle=False, verbose=0).history["loss"]

    assert len(set(losses())) == 1
    ud.apply(model, BLANK)
    assert len(set(losses())) == 3
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "export"), verbose=False)
    script = """
import json, sys; sys.modules["keras_unidrop"] = None
import keras, numpy as np, tensorflow as tf
ids = np.array(json.loads(sys.argv[2]), "int32")
model = keras.saving.load_model(sys.argv[1] + "/model.keras")
exported = tf.saved_model.load(sys.argv[1] + "/export")
print(json.dumps([x.numpy().tolist() for x in (model(ids, training=True), exported.serve(ids))]))
"""
    for found in json.loads(support.run_python("-c", script, tmp_path, json.dumps(IDS.tolist()))):
        support.assert_all_close(found, model(IDS))


OTHER_BACKEND = """
import json, sys
sys.modules["tensorflow"] = None
import keras, numpy as np, stock_models, keras_unidrop as ud

model, ids = stock_models.subclassed()
model.load_weights(sys.argv[1])
ud.apply(model, ud.UniDropConfig(data_mode="blank", head=0.1), seed=1)
noisy = keras.ops.convert_to_numpy(model(ids, training=True)).tolist()
model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True))
still = model.fit(ids, ids[:, 0] % 3, epochs=3, shuffle=False, verbose=0).history["loss"]
model.optimizer.learning_rate = 0.1
before = model.evaluate(ids, ids[:, 0] % 3, verbose=0)
model.fit(ids, ids[:, 0] % 3, epochs=20, verbose=0)
block = stock_models.TutorialBlock()
block.norms[0] = keras.layers.BatchNormalization()
with_statistics = keras.Sequential([keras.Input((12, 16)), block])
ud.apply(with_statistics, ud.UniDropConfig(output=0, token=0)).compile("sgd", "mse")
with_statistics.fit(*np.ones((2, 4, 12, 16), "float32"), verbose=0)
print(json.dumps([noisy, still, before, model.evaluate(ids, ids[:, 0] % 3, verbose=0)]))
"""


@pytest.mark.parametrize(
    "backend",
    [pytest.param("jax", marks=pytest.mark.slow), pytest.param("torch", marks=pytest.mark.hub)],
)
def test_another_backend_draws_the_same_noise_and_trains(backend, tmp_path):
    keras.utils.set_random_seed(1)
    model, _ = stock_models.subclassed()
    model.save_weights(path := tmp_path / "model.weights.h5")
    printed = support.run_python("-c", OTHER_BACKEND, path, env={"KERAS_BACKEND": backend})
    noisy, still, before, after = json.loads(printed)
    support.assert_all_close(noisy, ud.apply(model, BLANK, seed=1)(IDS, training=True), 1e-4)
    assert len(set(still)) == 3 and after < before


@pytest.mark.slow
def test_our_step_on_two_replicas_resumes_exactly(two_replicas, tmp_path):
    def run(folder, epochs, rates=BLANK):
        keras.utils.set_random_seed(1)
        with two_replicas.scope():
            model, _ = stock_models.tutorial()
            trainer = ud.training.with_trainer(ud.apply(model, rates))
            trainer.compile(keras.optimizers.SGD(0.1, momentum=0.5), LOSS)
        callbacks = [ud.callbacks.Checkpoint(tmp_path / folder)]
        trainer.fit(IDS, LABELS, batch_size=8, epochs=epochs, callbacks=callbacks, verbose=0)
        assert trainer.jit_compile
        return model.get_weights()

    halfway = run("cut", 1)
    resumed = run("cut", 2)
    assert support.largest_change(halfway, resumed) > 0.01
    support.assert_all_close(resumed, run("whole", 2), 0)
    with pytest.raises(ValueError, match="dropout rates"):
        run("cut", 2, BLANK.replace(qkv=0.2))


def test_our_step_refuses_a_class_whose_own_it_would_skip():
    class Own(stock_models.Subclassed):
        def compute_loss(self, *args, **kwargs):
            return 0.0

    model = Own()
    model(IDS)
    with pytest.raises(ValueError, match="its own `compute_loss`"):
        ud.training.with_trainer(model)


def test_lora_and_frozen_layers():
    model, _ = stock_models.tutorial()
    ud.apply(model, NONE.replace(qkv=0.3))
    model.trainable = False
    query = model.get_layer("block_1").att.query_dense
    query.trainable = True
    query.enable_lora(2)
    with tf.GradientTape() as tape:
        first = model(IDS, training=True)
    assert not np.allclose(first, model(IDS, training=True))
    assert np.abs(tape.gradient(first, query.lora_kernel_b.value)).max() > 0


def test_a_part_that_is_called_with_training_off_gets_no_noise():
    base, _ = stock_models.inline()
    ids = keras.Input((None,), dtype="int32")
    model = keras.Model(ids, layers.Dense(2)(layers.Lambda(lambda x: x)(base(ids))))

    class Frozen(keras.Model):
        def call(self, ids, training=None):
            return self.inner(ids, training=False)

    outer = Frozen()
    outer.inner = model
    clean = outer(IDS)
    with pytest.warns(UserWarning, match=f"No dropout acts in {model.name}"):
        assert "FD-3" not in ud.describe(ud.apply(outer, NONE.replace(qkv=0.3)))
    np.testing.assert_array_equal(outer(IDS, training=True), clean)
    assert not np.allclose(model(IDS, training=True), clean)


def test_missing_data_dropout_is_warned_of_once(recwarn):
    model, _ = stock_models.inline()
    model.compile("sgd", LOSS, run_eagerly=True)
    clean = tf.data.Dataset.from_tensors((IDS, LABELS))
    ud.apply(model).fit(clean.apply(ud.data.word_dropout(ud.UniDropConfig())), verbose=0)
    assert not [each for each in recwarn if "data dropout" in str(each.message)]
    for _ in range(2):
        model.fit(clean, verbose=0)
    assert sum('data_mode="blank"' in str(each.message) for each in recwarn) == 1


def test_auto_follows_the_data_and_says_why():
    model, _ = stock_models.inline_translator()
    assert "FD-" not in ud.describe(ud.apply(model, "auto", examples=10**6, epochs=2))
    text = ud.describe(ud.apply(model, "auto", examples=20, epochs=200))
    assert "FD-3" in text and "Word dropout" in text and "would overfit" in text


def test_on_off_and_a_groups_rate_mean_what_the_commands_words_do(recwarn):
    def sites(rates):
        lines = ud.describe(ud.apply(model, rates)).splitlines()
        return {(line[2:15].strip(), float(line[15:21])) for line in lines if line[:2] == "  "}

    model, _ = stock_models.inline()
    features = [f"FD-{number}" for number in "1234"]
    papers = {*((name, 0.1) for name in (*features, "LayerDrop")), ("Word dropout", 0.2)}
    assert sites("on") == papers
    rates = ud.UniDropConfig(feature=0.3, structure=0.4, data=0.5, data_mode="blank")
    assert sites(rates) == {
        *((n, 0.3) for n in features),
        ("LayerDrop", 0.4),
        ("Word dropout", 0.5),
    }
    assert sites("off") == set()
    support.assert_all_close(model(IDS, training=True), model(IDS), 0)
    assert not recwarn


def test_describe_prints_and_a_prompt_does_not_repeat_it(capsys):
    text = ud.describe(ud.apply(stock_models.inline()[0], "on"))
    assert "FD-3" in text and capsys.readouterr().out == text + "\n"
    sys.__displayhook__(text)
    assert not capsys.readouterr().out.strip()


class SigmoidAttention(layers.Layer):
    def build(self, shape):
        self.q, self.k, self.v, self.o = (layers.Dense(WIDTH) for _ in range(4))

    def call(self, x):
        scores = keras.ops.einsum("bqd,bkd->bqk", self.q(x), self.k(x))
        return self.o(keras.ops.sigmoid(scores) @ self.v(x))


def with_home_made(known_block, kind=SigmoidAttention):
    stack = [stock_models.TutorialBlock(name="known")] * known_block + [kind(name="odd")]
    start = keras.Input((None,), dtype="int32"), layers.Embedding(WORDS, WIDTH)
    return keras.Sequential([*start, *stack, layers.Dense(2)])


def test_what_is_not_recognised_is_named_and_can_be_registered():
    for known_block in (False, True):
        with pytest.warns(UserWarning, match=r"odd \(SigmoidAttention\) is not recognised"):
            reached, _, missed = ud.describe(ud.apply(with_home_made(known_block))).partition("Not")
        assert "odd" in missed and "FD-4" in reached and ("FD-3" in reached) == known_block

    class Registered(SigmoidAttention):
        pass

    ud.patching.register_attention(Registered, query="q", key="k", value="v", output="o")
    with pytest.warns(
        UserWarning, match="odd lacks FD-1.*\n.*odd lacks FD-2.*\n.*odd lacks LayerD"
    ):
        model = ud.apply(with_home_made(False, Registered))
    assert ud.describe(model).count("FD-3") == 3


def test_arguments_name_what_it_cannot_tell():
    ids = keras.Input((None,), dtype="int32")
    hidden = sum(layers.Embedding(WORDS, WIDTH, name=name)(ids) for name in "ab")
    attention = keras.Input((None, WIDTH))
    part = keras.Model(attention, layers.MultiHeadAttention(2, 4)(attention, attention), name="p")
    hidden = layers.Dense(2, name="last")(part(hidden))
    model = keras.Model(ids, layers.LayerNormalization()(hidden))
    rates = BLANK.without("activation")
    with pytest.warns(UserWarning, match=r"(?s)`embedding=`.*`blocks=`"):
        ud.apply(model, rates)
    text = ud.describe(ud.apply(model, rates, blocks=[part], embedding="b", head="last"))
    assert "Not reached" not in text
    assert all(where in text for where in ("output of b", "block of p", "input of last"))
    assert not np.allclose(model(IDS, training=True), model(IDS))


class WithoutTraining(stock_models.Subclassed):
    def call(self, ids):
        return super().call(ids)


def test_mistakes_are_explained_and_change_nothing():
    model, _ = stock_models.tutorial()
    described = ud.describe(ud.apply(model))
    called = WithoutTraining()
    called(IDS)
    for target, arguments, message in [
        (keras.Sequential([keras.Input((2,)), layers.Dense(1)]), {}, "no attention layer"),
        (stock_models.Subclassed(), {}, "not built"),
        (called, {}, "Add `training=None`"),
        (support.small_model(), {}, "`unidrop=`"),
        (layers.Dense(1), {}, "must be a Keras model"),
        (model, {"head": "tail"}, "'tail' is none of them"),
        (model, {"head": "query"}, "could be any of: block_0/"),
        (model, {"rates": "auto"}, "`examples`"),
        (model, {"rates": "of"}, "`rates`.*auto"),
        (model, {"sample": (IDS, LABELS)}, "does not run on `sample`"),
        (model, {"protected_ids": [3]}, "`protected_ids` is for word dropout"),
        (model, {"rates": {"own_dropout": 0.3}}, "no Dropout that acts"),
        (model, {"epochs": 3}, 'for rates="auto"'),
        (model, {"rates": BLANK.replace(whole_words=True)}, "`tokenizer`"),
    ]:
        with pytest.raises(ValueError, match=message):
            ud.apply(target, **arguments)
    assert ud.describe(model) == described
    assert "is not applied" in ud.describe(ud.remove(model))


class ContextFirst(layers.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = layers.Embedding(WORDS, WIDTH)
        self.block = self.Block()

    class Block(layers.Layer):
        def __init__(self):
            super().__init__()
            self.own, self.cross = (layers.MultiHeadAttention(2, 4) for _ in range(2))
            self.network = keras.Sequential([layers.Dense(INNER), layers.Dense(WIDTH)])

        def call(self, memory, x):
            x = x + self.own(x, x)
            x = x + self.cross(x, memory)
            return x + self.network(x)

    def call(self, memory, ids):
        return self.block(memory, self.embedding(ids))


class Encoder(layers.Layer):
    def __init__(self):
        super().__init__()
        self.embedding, self.block = layers.Embedding(WORDS, WIDTH), stock_models.TutorialBlock()

    def call(self, ids):
        return self.block(self.embedding(ids))


class Translator(keras.Model):
    def __init__(self, freeze=False):
        super().__init__()
        self.encoder, self.decoder, self.freeze = Encoder(), ContextFirst(), freeze

    def call(self, ids, training=None):
        memory = self.encoder(ids, training=training and not self.freeze)
        return self.decoder(memory, ids[:, ::-1], training=training)


def translator(rates, **options):
    model = Translator(**options)
    return model(IDS), ud.apply(model, rates)


def test_a_dropped_decoder_gives_its_target_wherever_that_argument_stands():
    _, model = translator(NONE.replace(decoder_layer=0.999999))
    np.testing.assert_array_equal(model(IDS, training=True), model.decoder.embedding(IDS[:, ::-1]))


def test_the_source_alone_is_blanked_when_the_parts_are_called_apart_and_never_when_frozen():
    rates = NONE.replace(token=0.5, data_mode="blank")
    clean, model = translator(rates)
    memory = model.encoder(IDS)
    assert not np.allclose(model.encoder(IDS, training=True), memory)
    np.testing.assert_array_equal(model.decoder(memory, IDS[:, ::-1], training=True), clean)
    with pytest.warns(UserWarning, match="called with training=False"):
        clean, frozen = translator(rates.replace(encoder_layer=0.9), freeze=True)
    np.testing.assert_array_equal(frozen(IDS, training=True), clean)


def test_our_step_follows_a_later_apply_and_remove():
    model, _ = stock_models.inline()
    trainer = ud.training.with_trainer(model)
    trainer.compile(keras.optimizers.SGD(0.0), LOSS, jit_compile=False)
    for change, losses in ((lambda m: ud.apply(m, NONE.replace(output=0.3)), 2), (ud.remove, 1)):
        change(model)
        history = trainer.fit(IDS, LABELS, epochs=2, shuffle=False, verbose=0).history
        assert len(set(history["loss"])) == losses
