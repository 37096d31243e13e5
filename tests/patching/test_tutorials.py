"""`apply` on small models of the kinds that Keras's tutorials build."""

import keras
import numpy as np
import pytest
import stock_models
import support
import tensorflow as tf
from keras import layers, ops
from stock_models import IDS, INNER, TARGET, WIDTH, WORDS, TokensAndPositions, TutorialBlock

import keras_unidrop as ud

NONE = support.NO_DROPOUT
HALF_THE_WORDS = NONE.replace(token=0.5, sequence_keep=0, data_mode="blank")
RANDOM = np.random.default_rng(0)
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

pytestmark = pytest.mark.filterwarnings("error:UniDrop did not reach", "error:No dropout acts")


def sites(model, name=""):
    return [
        line.strip() for line in ud.describe(model).splitlines() if line.startswith(f"  {name}")
    ]


def inputs_of(layer):
    """Returns a list that gets the layer's input at each call, after any hook added later."""
    seen = []
    layer.call = lambda inputs, call=layer.call, **_: seen.append(inputs) or call(inputs)
    return seen


def classifier(inputs, hidden):
    """Returns a model, and a list that gets what its block reads."""
    entry = layers.Activation("linear")
    pooled = layers.GlobalAveragePooling1D()(TutorialBlock()(entry(hidden)))
    return keras.Model(inputs, layers.Dense(2)(pooled)), inputs_of(entry)


def share_of_blanks(model, seen, batch):
    model(batch, training=True)
    return (np.asarray(seen[-1]) == 0).all(-1).mean()


class DecoderBlock(layers.Layer):
    def __init__(self):
        super().__init__()
        self.own, self.cross = (layers.MultiHeadAttention(2, 8) for _ in range(2))
        self.network = keras.Sequential([layers.Dense(INNER, "relu"), layers.Dense(WIDTH)])

    def call(self, x, memory):
        x = x + self.own(x, x, use_causal_mask=True)
        x = x + self.cross(x, memory)
        return x + self.network(x)


class Speech(keras.Model):
    def __init__(self, tells_training=True):
        super().__init__()
        self.frames = keras.Sequential(
            [layers.Conv1D(WIDTH, 3, 2, "same", name=name) for name in ("first", "second")]
        )
        self.words = TokensAndPositions(name="words")
        self.encoder, self.decoder, self.head = TutorialBlock(), DecoderBlock(), layers.Dense(WORDS)
        self.tells_training = tells_training

    def call(self, inputs, training=None):
        target = self.words(inputs[1])  # The target comes first, as nothing says it may not.
        return self.head(self.decoder(target, self.encoder(self.frames(inputs[0]))))

    def train_step(self, batch):
        outputs = self(batch[0], **({"training": True} if self.tells_training else {}))
        return {"loss": LOSS(batch[0][1], outputs)}


SOUND = RANDOM.normal(size=(len(TARGET), 20, 5)).astype("float32"), TARGET


@pytest.mark.parametrize(
    ("side", "expected"),
    [("source", ["second"]), ("target", ["words"]), ("both", ["second", "words"])],
)
def test_a_speech_models_source_is_its_frames(side, expected):
    model = ud.apply(Speech(), HALF_THE_WORDS.replace(data_side=side), sample=SOUND)
    found = sites(model)
    assert all(name in line for name, line in zip(expected, found, strict=True))
    assert not np.allclose(model(SOUND, training=True), model(SOUND))


def test_a_step_that_forgets_training_is_warned_of():
    batches = tf.data.Dataset.from_tensors((SOUND, TARGET))
    careful, forgetful = (ud.apply(Speech(each), "on", sample=SOUND) for each in (True, False))
    for model in (careful, forgetful):
        model.compile(jit_compile=False, run_eagerly=model is careful)
        model(SOUND, training=True)
    careful.fit(batches, verbose=0)
    with pytest.warns(UserWarning, match="No dropout acts in a training step.*`training=True`"):
        forgetful.fit(batches, verbose=0)


def test_only_the_side_that_is_blanked_is_listed():
    model, _ = stock_models.inline_translator()
    assert len(sites(ud.apply(model, "on"), "Word")) == 1


def test_a_forecaster_loses_time_steps_rather_than_its_hours_or_its_store():
    values = keras.Input((12, 3))
    hours, store = keras.Input((12,), dtype="int32"), keras.Input((), dtype="int32")
    hidden = layers.Dense(WIDTH, name="values")(values) + layers.Embedding(24, WIDTH)(hours)
    hidden += layers.Embedding(1000, WIDTH)(store)[:, None]
    model, _ = classifier([values, hours, store], hidden)
    assert sites(ud.apply(model, HALF_THE_WORDS)) == ["Data dropout 0.5   positions of values"]
    batch = [RANDOM.normal(size=(16, 12, 3)), IDS % 24, IDS[:, 0]]
    assert not np.allclose(model(batch, training=True), model(batch))


def test_an_image_loses_whole_patches():
    images = keras.Input((16, 16, 1))
    patches = layers.Conv2D(WIDTH, 4, 4)(layers.Rescaling(1 / 255)(images))
    model, seen = classifier(images, layers.Reshape((16, WIDTH))(patches))
    ud.apply(model, HALF_THE_WORDS, seed=1)
    batch = RANDOM.uniform(1, 255, (32, 16, 16, 1))
    assert share_of_blanks(model, seen, batch) == pytest.approx(0.5, abs=0.07)


def test_a_table_loses_columns_but_never_all():
    columns = [keras.Input((), dtype="int32") for _ in range(4)]
    embedded = [layers.Embedding(WORDS + n, WIDTH)(column) for n, column in enumerate(columns)]
    model, seen = classifier(columns, ops.stack(embedded, 1))
    ud.apply(model, HALF_THE_WORDS, seed=1)
    batch = [*np.tile(IDS[:, :4], (20, 1)).T]
    assert share_of_blanks(model, seen, batch) == pytest.approx(0.5 - 1 / 64, abs=0.04)
    assert np.asarray(seen[-1]).any((1, 2)).all()


def test_few_letters_are_told_from_many_positions():
    ids = keras.Input((None,), dtype="int32")
    model, _ = classifier(ids, (embedding := TokensAndPositions())(ids))
    assert embedding.pos_emb.input_dim > embedding.token_emb.input_dim
    assert sites(ud.apply(model, HALF_THE_WORDS))[0].endswith(embedding.token_emb.name)


def test_special_ids_are_spared_by_a_list_or_by_the_vectorizer():
    vectorizer = layers.TextVectorization(vocabulary=["a", "[mask]", "b"], standardize=None)
    ids = keras.Input((None,), dtype="int32")
    model, seen = classifier(ids, layers.Embedding(WORDS, WIDTH)(ids))
    batch = np.tile([2, 3, 4], (40, 4))
    for options in ({"tokenizer": vectorizer}, {"protected_ids": [3]}):
        ud.apply(model, HALF_THE_WORDS, seed=1, **options)(batch, training=True)
        assert set(batch[(np.asarray(seen[-1]) == 0).all(-1)]) == {2, 4}
    texts = keras.Input((), dtype="string")
    whole = keras.Model(texts, ud.remove(model)(vectorizer(texts)))
    assert "leaves the ids [0, 3] alone" in ud.describe(ud.apply(whole, HALF_THE_WORDS))


class ThreeRates(TutorialBlock):
    def __init__(self):
        super().__init__(0.1)
        inner = [layers.Dense(INNER, "gelu"), layers.Dropout(0.5), layers.Dense(WIDTH)]
        self.ffn = keras.Sequential(inner)
        self.att = layers.MultiHeadAttention(2, 8, dropout=0.15)


def test_an_existing_dropout_counts_at_its_own_site():
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(WORDS, WIDTH),
            ThreeRates(),
            layers.Dropout(0.3),
            layers.Dense(20, "gelu"),
            layers.Dropout(0.1),
            head := layers.Dense(5),
        ]
    )
    seen = inputs_of(head)
    ud.apply(model, NONE.replace(feature=0.1, residual=0.2))
    ends = {name: [line.partition("(")[2] for line in sites(model, name)] for name in "FR"}
    assert ends == {"F": [*[""] * 3, *["its own)"] * 3], "R": ["with its own 0.1)"] * 2}
    assert [line.split()[1] for line in sites(model, "FD")[3:]] == ["0.15", "0.5", "0.1"]
    for rates, zeros in ((NONE.replace(output=0.1), 0.1), ({"own_dropout": 0.4, "output": 0}, 0.4)):
        ud.apply(model, rates)(np.tile(IDS, (4, 1)), training=True)
        assert np.mean(np.asarray(seen[-1]) == 0) == pytest.approx(zeros, abs=0.02)
    assert model.layers[-2].get_config()["rate"] == 0.1


class ByHand(layers.Layer):
    """A causal block from `Dense` layers, with a gated network."""

    def __init__(self, softmax, fused):
        super().__init__()
        self.softmax = softmax
        self.maps = [layers.Dense(3 * WIDTH)] if fused else [layers.Dense(WIDTH) for _ in "qkv"]
        self.out, self.down = layers.Dense(WIDTH), layers.Dense(WIDTH)
        self.gate, self.up = layers.Dense(INNER, "silu"), layers.Dense(INNER)

    def call(self, x):
        rows, length, _ = ops.shape(x)
        joined = ops.concatenate([each(x) for each in self.maps], -1)
        q, k, v = ops.unstack(ops.reshape(joined, (rows, length, 3, 4, -1)), axis=2)
        if self.softmax:
            scores = ops.einsum("bqhd,bkhd->bhqk", q, k) - 1e9 * (1 - ops.tri(length))
            heads = ops.einsum("bhqk,bkhd->bqhd", self.softmax(scores), v)
        else:
            heads = ops.dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(ops.reshape(heads, (rows, length, WIDTH)))
        return x + self.down(self.gate(x) * self.up(x))


def language_model(block):
    start = keras.Input((12,), dtype="int32"), layers.Embedding(WORDS, WIDTH)
    return keras.Sequential([*start, block, layers.Dense(WORDS)])


@pytest.mark.parametrize(
    ("softmax", "fused"),
    [(lambda x: ops.softmax(x), True), (lambda x: tf.nn.softmax(x), False), (None, False)],
)
def test_attention_by_hand_is_found_and_known_to_be_causal(softmax, fused):
    model, original = language_model(ByHand(softmax, fused)), tf.nn.softmax
    ud.apply(model, ud.UniDropConfig(head=0.1, decoder_layer=0.2))
    names = [line.split()[0] for line in sites(model)]
    assert names == [
        *["FD-3"] * (1 if fused else 3),
        "FD-1",
        "DropHead",
        "FD-2",
        "LayerDrop",
        "FD-4",
    ]
    ud.apply(model, NONE.replace(attention=1e-9))
    support.assert_all_close(model(IDS, training=True), model(IDS), 1e-5)
    step = tf.function(lambda ids: model(ids, training=True))
    ud.apply(model, NONE.replace(attention=0.3))
    assert not np.allclose(step(IDS), step(IDS)) and tf.nn.softmax is original


def test_auto_depends_on_the_kind_of_model_and_on_the_sizes():
    encoder, causal = stock_models.inline()[0], language_model(ByHand(None, True))
    assert sites(ud.apply(encoder, "auto", examples=100, epochs=20))
    assert not sites(ud.apply(encoder, "auto", examples=10**9, epochs=20))
    assert "language model" in ud.describe(ud.apply(causal, "auto", examples=50, epochs=20))
    assert sites(causal, "FD-3")


@pytest.mark.parametrize("make", [stock_models.tutorial, stock_models.inline])
def test_a_dropped_block_that_overflows_leaves_the_gradients_finite(make):
    model, _ = make()
    ud.apply(model, NONE.replace(encoder_layer=0.999999))
    for weight in model.weights:
        if INNER in weight.shape:
            weight.assign(np.full(weight.shape, np.inf))
    with tf.GradientTape() as tape:
        loss = ops.sum(model(IDS, training=True))
    gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, model.weights)]
    assert not np.isfinite(model(IDS)).all()
    assert all(np.isfinite(each).all() for each in gradients) and np.any(gradients[0])


def test_watching_and_skipping_change_no_frozen_weight(request):
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    keras.config.set_dtype_policy("mixed_bfloat16")
    block = TutorialBlock()
    model = language_model(keras.Sequential([block, layers.BatchNormalization()]))
    block.trainable = False
    before = model.get_weights()
    ud.apply(model, NONE.replace(encoder_layer=0.01))
    support.assert_all_close(model.get_weights(), before, 0)
    frozen = block.get_weights()
    model(IDS, training=True)
    support.assert_all_close(block.get_weights(), frozen, 0)


def test_penalties_of_an_applied_model_match_what_is_measured():
    keras.utils.set_random_seed(1)
    model = ud.apply(language_model(ByHand(None, True)), "on")
    model.compile("adam", LOSS)
    found = ud.analysis.penalties(model, (IDS[:2], IDS[2:4]), draws=4, amplitude=0.2)
    for penalty in found.values():
        assert penalty.estimate != 0
        assert penalty.measured == pytest.approx(penalty.estimate, rel=0.3)


def beside_the_words(kind):
    ids, more = keras.Input((12,), dtype="int32"), keras.Input((12, 3))
    words = layers.Embedding(1000 if kind == "features" else 25, WIDTH, name="words")(ids)
    if kind == "features":
        return [ids, more], words + layers.Dense(WIDTH)(more)
    if kind == "counted":
        return ids, words + layers.Embedding(512, WIDTH)(ops.cumsum(ops.cast(ids > 0, "int32"), 1))
    places = keras.Input((12,), dtype="int32")
    return [ids, places], words + layers.Embedding(512, WIDTH, name="positions")(places)


@pytest.mark.parametrize("kind", ["features", "counted", "given"])
def test_words_are_told_from_their_features_and_their_positions(kind):
    model, _ = classifier(*beside_the_words(kind))
    assert sites(ud.apply(model, HALF_THE_WORDS)) == ["Word dropout 0.5   output of words"]


def test_a_network_before_the_first_attention_is_no_embedding():
    hidden = layers.Dense(WIDTH, name="frames")(frames := keras.Input((12, 5)))
    model, _ = classifier(frames, hidden + layers.Dense(WIDTH)(layers.Dense(INNER)(hidden)))
    assert sites(ud.apply(model, HALF_THE_WORDS))[0].endswith("positions of frames")


def test_a_time_distributed_head():
    model = language_model(TutorialBlock())
    model.add(layers.TimeDistributed(layers.Dense(5, name="tags"), name="each"))
    for head in (None, "tags"):
        assert sites(ud.apply(model, NONE.replace(output=0.1), head=head))[0].endswith("of each")


class Flexible(keras.Model):
    def __init__(self):
        super().__init__()
        self.words, self.norm = (
            layers.Embedding(WORDS, WIDTH, mask_zero=True),
            layers.BatchNormalization(),
        )
        self.attention, self.head = layers.MultiHeadAttention(2, 4), layers.Dense(2)

    def call(self, ids, training=True):
        hidden = self.norm(self.words(ids), training=training)
        return self.head(self.attention(hidden, hidden, use_causal_mask=True))


class WithMask(Flexible):
    def call(self, inputs, training=None):
        return super().call(tf.where(inputs["mask"], inputs["ids"], 0), training)


class WithTwo(Flexible):
    def call(self, ids, others, training=None):
        return super().call(ops.concatenate([ids, others], 1), training)


class Compiled(Flexible):
    @tf.function
    def call(self, ids, training=None):
        return Flexible.call(self, ids, training)


@pytest.mark.parametrize(
    ("kind", "first_call", "sample"),
    [
        (Flexible, [IDS[:1, :1]], None),
        (Flexible, [IDS], [[3, 4, 5, 0], [2, 3, 0, 0]]),
        (WithMask, [{"ids": IDS, "mask": IDS > 0}], None),
        (WithTwo, [IDS, TARGET], None),
        (WithTwo, [IDS, TARGET], (IDS, TARGET)),
        (Compiled, [IDS], None),
    ],
)
def test_subclassed_models_are_watched_however_they_are_called(kind, first_call, sample):
    model = kind()
    model(*first_call)
    before = model.get_weights()
    ud.apply(model, HALF_THE_WORDS, sample=sample)
    assert len(sites(model, "Word")) == 1
    text = ud.describe(ud.apply(model, "auto", sample=sample, examples=10**9, epochs=1))
    assert "language model" in text
    support.assert_all_close(model.get_weights(), before, 0)


def test_a_metric_inside_a_block_is_updated():
    class Counting(TutorialBlock):
        def __init__(self):
            super().__init__()
            self.count = keras.metrics.Sum()

        def call(self, inputs):
            self.count.update_state(1.0)
            return super().call(inputs)

    model = ud.apply(language_model(block := Counting()), "on")
    block.count.reset_state()
    model(IDS, training=True)
    assert block.count.result() == 1


@pytest.mark.parametrize("wrapper", ["Classifier", "Translator"])
def test_our_text_wrappers_refuse_anothers_model(wrapper, tokenizer):
    with pytest.raises(ud.errors.InputError, match=r"must be a ud\.models\..*own `predict`"):
        getattr(ud, wrapper)(stock_models.inline()[0], tokenizer)
