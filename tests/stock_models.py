"""Small models as people write them without this package, each with a batch of inputs."""

import keras
import numpy as np
from keras import layers

WORDS, WIDTH, INNER, HEADS, CLASSES = 50, 16, 24, 4, 3
IDS = np.random.default_rng(0).integers(4, WORDS, (16, 12)).astype("int32")
TARGET = IDS[::-1, :10].copy()


class TutorialBlock(layers.Layer):
    def __init__(self, rate=0.0, **kwargs):
        super().__init__(**kwargs)
        self.supports_masking = True
        self.rate = rate
        self.att = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)
        self.ffn = keras.Sequential([layers.Dense(INNER, "gelu"), layers.Dense(WIDTH)])
        self.norms = [layers.LayerNormalization() for _ in range(2)]
        self.dropouts = [layers.Dropout(rate) for _ in range(2)]

    def call(self, inputs):
        hidden = self.norms[0](inputs + self.dropouts[0](self.att(inputs, inputs)))
        return self.norms[1](hidden + self.dropouts[1](self.ffn(hidden)))


class TokensAndPositions(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.token_emb = layers.Embedding(WORDS, WIDTH)
        self.pos_emb = layers.Embedding(100, WIDTH)

    def call(self, ids):
        return self.token_emb(ids) + self.pos_emb(keras.ops.arange(keras.ops.shape(ids)[1]))


def tutorial(rate=0.0):
    ids = keras.Input((None,), dtype="int32")
    hidden = TokensAndPositions()(ids)
    for index in range(2):
        hidden = TutorialBlock(rate, name=f"block_{index}")(hidden)
    hidden = layers.Dropout(rate)(layers.GlobalAveragePooling1D()(hidden))
    return keras.Model(ids, layers.Dense(CLASSES, name="head")(hidden)), IDS


def sequential():
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(WORDS, WIDTH, mask_zero=True),
            *(TutorialBlock() for _ in range(2)),
            layers.GlobalAveragePooling1D(),
            layers.Dense(CLASSES),
            layers.Softmax(),
        ]
    )
    return model, IDS


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.embedding = TokensAndPositions()
        self.blocks = [TutorialBlock() for _ in range(2)]
        self.hidden = layers.Dense(20, "gelu")
        self.out = layers.Dense(CLASSES)

    def call(self, ids, training=None):
        hidden = self.embedding(ids)
        for block in self.blocks:
            hidden = block(hidden)
        return self.out(self.hidden(keras.ops.mean(hidden, 1)))


def subclassed():
    model = Subclassed()
    model(IDS)
    return model, IDS


def _inline_block(x, pre_norm, attention, context=None):
    def residual(x, branch):
        if pre_norm:
            return layers.Add()([branch(layers.LayerNormalization()(x)), x])
        return layers.LayerNormalization()(x + branch(x))

    x = residual(x, lambda h: attention()(h, h, use_causal_mask=context is not None))
    if context is not None:
        x = residual(x, lambda h: attention()(value=context, query=h))
    return residual(x, lambda h: layers.Dense(WIDTH)(keras.ops.gelu(layers.Dense(INNER)(h))))


def _multi_head():
    return layers.MultiHeadAttention(HEADS, WIDTH // HEADS)


def inline(pre_norm=False, attention=_multi_head):
    ids = keras.Input((None,), dtype="int32")
    hidden = layers.Embedding(WORDS, WIDTH, name="words")(ids)
    for _ in range(2):
        hidden = _inline_block(hidden, pre_norm, attention)
    return keras.Model(ids, layers.Dense(CLASSES)(keras.ops.mean(hidden, 1))), IDS


def grouped_pre_norm():
    return inline(True, lambda: layers.GroupQueryAttention(WIDTH // HEADS, HEADS, 2))


def inline_translator():
    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    memory = _inline_block(layers.Embedding(WORDS, WIDTH)(source), False, _multi_head)
    hidden = _inline_block(layers.Embedding(WORDS + 1, WIDTH)(target), False, _multi_head, memory)
    return keras.Model([source, target], layers.Dense(WORDS)(hidden)), [IDS, TARGET]


def _hub(backbone, task, inputs, **task_arguments):
    def build():
        from keras_hub import models

        size = {"num_layers": 2, "num_heads": HEADS, "hidden_dim": WIDTH, "intermediate_dim": INNER}
        body = getattr(models, backbone)(vocabulary_size=WORDS, dropout=0.0, **size)
        for weight in body.weights:  # Its own are so small that a dropout would hardly show.
            if weight.ndim > 1:
                weight.assign(keras.random.normal(weight.shape, stddev=0.3))
        model = getattr(models, task)(body, preprocessor=None, **task_arguments)
        return model, {name: inputs[name] for name in model.input}

    return build


def hub_layers():
    from keras_hub import layers as hub

    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    embedding = hub.TokenAndPositionEmbedding(WORDS, 20, WIDTH)
    memory = hub.TransformerEncoder(INNER, HEADS, activation="gelu")(embedding(source))
    hidden = hub.TransformerDecoder(INNER, HEADS, activation="gelu")(embedding(target), memory)
    return keras.Model([source, target], layers.Dense(WORDS)(hidden)), [IDS, TARGET]


_ONE = {"token_ids": IDS, "padding_mask": IDS * 0 + 1, "segment_ids": IDS * 0}
_ONE["mask_positions"] = IDS % 12
_TWO = {
    **{"encoder_token_ids": IDS, "encoder_padding_mask": IDS * 0 + 1},
    **{"decoder_token_ids": TARGET, "decoder_padding_mask": TARGET * 0 + 1},
}
_CLASSIFIER = {"num_classes": CLASSES, "dropout": 0.0}

# name: (maker, encoder blocks, decoder blocks, attention layers)
KERAS = {
    "tutorial": (tutorial, 2, 0, 2),
    "sequential": (sequential, 2, 0, 2),
    "subclassed": (subclassed, 2, 0, 2),
    "inline": (inline, 2, 0, 2),
    "grouped_pre_norm": (grouped_pre_norm, 2, 0, 2),
    "inline_translator": (inline_translator, 1, 1, 3),
}
HUB = {
    "hub_layers": (hub_layers, 1, 1, 3),
    "bert": (_hub("BertBackbone", "BertTextClassifier", _ONE, **_CLASSIFIER), 2, 0, 2),
    "bert_masked_lm": (_hub("BertBackbone", "BertMaskedLM", _ONE), 2, 0, 2),
    "roberta": (_hub("RobertaBackbone", "RobertaTextClassifier", _ONE, **_CLASSIFIER), 2, 0, 2),
    "distilbert": (
        _hub("DistilBertBackbone", "DistilBertTextClassifier", _ONE, **_CLASSIFIER),
        *(2, 0, 2),
    ),
    "gpt2": (_hub("GPT2Backbone", "GPT2CausalLM", _ONE), 0, 2, 2),
    "bart": (_hub("BartBackbone", "BartSeq2SeqLM", _TWO), 2, 2, 6),
    "t5": (_hub("T5Backbone", "T5Seq2SeqLM", _TWO), 2, 2, 6),
}
