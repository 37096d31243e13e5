"""The job's model and examples in Hugging Face's terms: a classifier's, or a translator's."""

import csv
import random
from pathlib import Path

import transformers
from turns import JOB

classifies, _name = "train" in JOB, JOB["pretrained"]
tokenizer = transformers.AutoTokenizer.from_pretrained(_name)
if classifies:
    with Path(JOB["train"]).open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    labels = sorted({label for _, label in rows})
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(_name, num_labels=len(labels))
    examples = [{**tokenizer(text), "labels": labels.index(label)} for text, label in rows]
    collate = transformers.DataCollatorWithPadding(tokenizer)
else:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(_name)
    sides = (Path(JOB[side]).read_text("utf-8").splitlines() for side in ("source", "target"))
    pairs = zip(*sides, strict=True)
    examples = [tokenizer(JOB["source_prefix"] + s, text_target=t) for s, t in pairs]
    collate = transformers.DataCollatorForSeq2Seq(tokenizer, model)
random.Random(1).shuffle(examples)
