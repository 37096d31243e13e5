"""Writes families.zip: a tiny random model of each family, and what `transformers` makes of it.

It also writes real_references.json, from the real models. It needs `torch` and `transformers`.
"""

import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers as hf

HERE = Path(__file__).parent
# Model-written. The first source is longer than the tiny models' local attention and exact buckets.
SOURCES = ["the old dog sleeps under a green tree near the house.", "a cat, 2 dogs!", "naïve ☃"]
TARGETS = ["der alte hund schläft unter einem grünen baum.", "eine katze, 2 hunde!", "naiv"]
REAL_SOURCES = ["The old dog sleeps under a green tree near the house.", "Two cats, no café!"]
REAL_TARGETS = ["Der alte Hund schläft unter einem grünen Baum.", "Zwei Katzen!"]
TO_GERMAN = {"source_prefix": "translate English to German: "}
NLLB_CODES = ["deu_Latn", "eng_Latn", "zho_Hans", "zho_Hant"]
BART_SIZE = {
    "d_model": 16,
    "max_position_embeddings": 128,
    **{f"{stack}_layers": 2 for stack in ("encoder", "decoder")},
    **{f"{stack}_attention_heads": 2 for stack in ("encoder", "decoder")},
    **{f"{stack}_ffn_dim": 24 for stack in ("encoder", "decoder")},
}
T5_SIZE = {
    **{"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_heads": 3},
    **{"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20},
    "decoder_start_token_id": 0,
}
BERT_SIZE = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}


def write_json(path, content):
    path.write_text(json.dumps(content))


def subwords(path, texts, **options):
    """Writes a SentencePiece model, and returns its pieces."""
    model, rules = io.BytesIO(), path.with_suffix(".tsv")
    rules.write_text("9\t20\n")  # The usual rules would take 200 kB.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([texts[0], texts[1]] * 5 + texts[3:]),
        model_writer=model,
        normalization_rule_tsv=str(rules),
        minloglevel=2,
        **{"vocab_size": 60, "hard_vocab_limit": False, "character_coverage": 1.0, **options},
    )
    rules.unlink()
    path.write_bytes(model.getvalue())
    found = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [found.id_to_piece(i) for i in range(len(found))]


def numbered(pieces):
    return {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}


def byte_pairs(special):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=290, special_tokens=special, initial_alphabet=alphabet
    )
    tokenizer.train_from_iterator(SOURCES + TARGETS, trainer)
    return tokenizer


BOTH = [*SOURCES, *TARGETS[:2], "translate:"]


def marian(folder):
    source, target = (
        subwords(folder / "source.spm", SOURCES),
        subwords(folder / "target.spm", TARGETS),
    )
    ids = numbered(["</s>", "<unk>", ">>deu<<", ">>nld<<", *target[3:], *source[3:], "ï", "<pad>"])
    write_json(folder / "vocab.json", ids)
    write_json(folder / "tokenizer_config.json", {"source_lang": "en", "target_lang": "gmw"})
    last = len(ids) - 1
    config = hf.MarianConfig(
        **BART_SIZE,
        **{"vocab_size": len(ids), "decoder_vocab_size": len(ids), "eos_token_id": 0},
        **{"pad_token_id": last, "decoder_start_token_id": last, "scale_embedding": True},
        activation_function="swish",
    )
    return config, {"target_language": "deu"}, {"prefix": ">>deu<< "}


def t5(folder, config_class=hf.T5Config, **changes):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    pieces = subwords(folder / "spiece.model", BOTH, **ids)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "T5Tokenizer", "extra_ids": 4})
    config = config_class(vocab_size=len(pieces) + 9, **T5_SIZE, **changes)
    return config, {"source_prefix": "translate: "}, {"prefix": "translate: "}


def flan_t5(folder):
    """With only a tokenizer.json, as `transformers` 5 saves it."""
    found = t5(folder, feed_forward_proj="gated-gelu", tie_word_embeddings=False)
    found[0].save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    (folder / "spiece.model").unlink()
    return found


def mt5(folder):
    return t5(folder, hf.MT5Config, num_decoder_layers=1)


def bart(folder):
    tokenizer = byte_pairs(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = hf.BartConfig(vocab_size=tokenizer.get_vocab_size(), **BART_SIZE)
    return config, {"source_prefix": "translate: "}, {"prefix": "translate: ", "forced": "<s>"}


def mbart(folder, name="MBartTokenizer", module=hf.models.mbart.tokenization_mbart):
    pieces = subwords(folder / "sentencepiece.bpe.model", BOTH)
    codes = module.FAIRSEQ_LANGUAGE_CODES
    write_json(folder / "special_tokens_map.json", {"additional_special_tokens": codes})
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": name})
    size = len(pieces) + 2 + len(codes)
    config = hf.MBartConfig(vocab_size=size, scale_embedding=True, **BART_SIZE)
    theirs = {"languages": {"src_lang": "en_XX", "tgt_lang": "de_DE"}, "start": "de_DE"}
    return config, {"source_language": "en", "target_language": "de_DE"}, theirs


def mbart50(folder):
    config, ours, theirs = mbart(folder, "MBart50Tokenizer", hf.models.mbart50.tokenization_mbart50)
    config.decoder_start_token_id = 2
    return config, ours, {"languages": theirs["languages"], "forced": "de_DE"}


def m2m100(folder):
    pieces = subwords(folder / "sentencepiece.bpe.model", BOTH, model_type="bpe")
    ids = numbered(["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces[3:])])
    write_json(folder / "vocab.json", ids)
    codes = hf.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]
    listed = {"additional_special_tokens": [f"__{code}__" for code in codes]}
    write_json(folder / "special_tokens_map.json", listed)
    config = hf.M2M100Config(vocab_size=len(ids) + len(codes) + 8, **BART_SIZE)
    theirs = {"languages": {"src_lang": "en", "tgt_lang": "de"}, "forced": "__de__"}
    return config, {"source_language": "en", "target_language": "de"}, theirs


def nllb(folder):
    subwords(folder / "sentencepiece.bpe.model", BOTH, model_type="bpe")
    tokenizer = hf.NllbTokenizer.from_pretrained(folder, extra_special_tokens=NLLB_CODES)
    tokenizer.save_pretrained(folder)
    config = hf.M2M100Config(vocab_size=len(tokenizer) + 2, **BART_SIZE)
    theirs = {"languages": {"src_lang": "eng_Latn", "tgt_lang": "deu_Latn"}, "forced": "deu_Latn"}
    return config, {"source_language": "eng_Latn", "target_language": "deu"}, theirs


def mpnet(folder):
    letters = sorted(set("".join(BOTH)) - {" "})
    special = ["<s>", "<pad>", "</s>", "<unk>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "<mask>"]
    ids = numbered([*special, *letters, *(f"##{letter}" for letter in letters), "dog"])
    hf.MPNetTokenizer(vocab=ids).save_pretrained(folder)
    return hf.MPNetConfig(vocab_size=len(ids), num_hidden_layers=2, **BERT_SIZE)


def modernbert(folder):
    tokenizer = byte_pairs(["[UNK]", "[CLS]", "[SEP]", "[PAD]"])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:0 [SEP]:0", [("[CLS]", 1), ("[SEP]", 2)]
    )
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(
        folder
    )
    ids = {"pad_token_id": 3, **{f"{name}_token_id": 1 for name in ("bos", "cls", "eos", "sep")}}
    size = {"num_hidden_layers": 4, "local_attention": 6, **BERT_SIZE}
    return hf.ModernBertConfig(vocab_size=tokenizer.get_vocab_size(), **ids, **size)


def randomised(model):
    """Gives every weight, the norms' and the biases too, a value that matters."""
    torch.manual_seed(1)
    if getattr(model.config, "scale_decoder_outputs", model.config.model_type != "mt5") is False:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            weight.data.normal_(float("norm" in name.lower() and "bias" not in name), 0.3)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(0, 0.3)
    return model


def rounded(tensor):
    return tensor.double().round(decimals=6).tolist()


def translator_reference(source, how, sources, targets, every):
    """Returns for each pair its ids, its logits, and the greedy translation under our rules."""
    tokenizer = hf.AutoTokenizer.from_pretrained(source, **how.get("languages", {}))
    model, found = hf.AutoModelForSeq2SeqLM.from_pretrained(source).eval(), []
    id_of, end = tokenizer.convert_tokens_to_ids, tokenizer.eos_token_id
    start = id_of(how["start"]) if "start" in how else model.config.decoder_start_token_id
    forced = id_of(how["forced"]) if "forced" in how else None
    languages = [i for piece, i in tokenizer.get_vocab().items() if piece.startswith(">>")]
    unnamed = range(len(tokenizer), model.config.vocab_size)
    banned = {*tokenizer.all_special_ids, *languages, *unnamed} - {end}
    for text, target in zip(sources, targets, strict=True):
        inputs = tokenizer(how.get("prefix", "") + text, text_target=target)
        ids, labels = torch.tensor([inputs["input_ids"]]), inputs["labels"]
        given = [start, *labels[: labels.index(end)]]
        logits = model(ids, decoder_input_ids=torch.tensor([given])).logits[0]
        length = len(
            tokenizer(" " * ("<s>" in how.values()) + text, add_special_tokens=False).input_ids
        )
        greedy = model.generate(
            ids,
            decoder_input_ids=torch.tensor([[start, forced] if forced is not None else [start]]),
            **{"max_new_tokens": 2 * length + 10, "min_new_tokens": 1, "num_beams": 1},
            **{"forced_bos_token_id": None, "forced_eos_token_id": None, "no_repeat_ngram_size": 0},
            decoder_start_token_id=start,
            suppress_tokens=sorted(banned),
        )[0]
        found.append(
            {
                "source": inputs["input_ids"],
                "target": given,
                "logits": rounded(logits[:, ::every]),
                "greedy": tokenizer.decode(
                    greedy, skip_special_tokens=True, clean_up_tokenization_spaces=False
                ),
            }
        )
    return {"pairs": found, "every": every, "sources": sources, "targets": targets}


def encoder_reference(source, first, second, every):
    inputs = hf.AutoTokenizer.from_pretrained(source)(
        first, second, padding=True, return_tensors="pt"
    )
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    hidden = hf.AutoModel.from_pretrained(source).eval()(ids, attention_mask=mask).last_hidden_state
    features = rounded(hidden[mask.bool()][:, ::every])
    return {"ids": ids.tolist(), "features": features, "every": every, "texts": [first, second]}


def write_families(root):
    for make in (marian, t5, flan_t5, mt5, bart, mbart, mbart50, m2m100, nllb):
        (folder := root / make.__name__).mkdir()
        config, ours, theirs = make(folder)
        model = randomised(hf.AutoModelForSeq2SeqLM.from_config(config))
        if make is bart:
            model.generation_config.forced_bos_token_id = 0
            model.final_logits_bias[:, 99:261] -= 5  # These are single bytes that are no text.
        model.save_pretrained(folder)
        reference = translator_reference(folder, theirs, SOURCES, TARGETS, 7)
        write_json(folder / "reference.json", {**reference, "direction": ours})
    for make in (mpnet, modernbert):
        (folder := root / make.__name__).mkdir()
        randomised(hf.AutoModelForMaskedLM.from_config(make(folder))).save_pretrained(folder)
        write_json(folder / "reference.json", encoder_reference(folder, SOURCES, TARGETS, 3))


def real_references():
    found, t5_way = {}, {"prefix": TO_GERMAN["source_prefix"]}
    for name, ours, theirs in (
        ("google-t5/t5-small", TO_GERMAN, t5_way),
        ("google/flan-t5-small", TO_GERMAN, t5_way),
        ("facebook/bart-base", {}, {"forced": "<s>"}),
    ):
        reference = translator_reference(name, theirs, REAL_SOURCES, REAL_TARGETS, 4001)
        found[name] = {**reference, "direction": ours}
    long = [" ".join(REAL_SOURCES * 5), REAL_SOURCES[1]]  # Beyond local attention's reach.
    for name in ("sentence-transformers/all-mpnet-base-v2", "answerdotai/ModernBERT-base"):
        found[name] = encoder_reference(name, long, REAL_TARGETS, 256)
    return found


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as name:
        write_families(Path(name))
        shutil.make_archive(str(HERE / "families"), "zip", name)
    if "--tiny-only" not in sys.argv:
        write_json(HERE / "real_references.json", real_references())
