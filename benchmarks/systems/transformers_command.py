"""A whole script with Hugging Face's `Trainer`. Like ours, it validates on a tenth of the data."""

import csv
import random
import sys
from pathlib import Path

import transformers
from turns import JOB

name, out = JOB["pretrained"], sys.argv[2]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
if "train" in JOB:
    with Path(JOB["train"]).open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    labels = sorted({label for _, label in rows})
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(name, num_labels=len(labels))
    examples = [{**tokenizer(text), "labels": labels.index(label)} for text, label in rows]
    collator = transformers.DataCollatorWithPadding(tokenizer)
else:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    sides = (Path(JOB[side]).read_text("utf-8").splitlines() for side in ("source", "target"))
    pairs = zip(*sides, strict=True)
    examples = [tokenizer(JOB["source_prefix"] + s, text_target=t) for s, t in pairs]
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)

random.Random(1).shuffle(examples)
held_out = len(examples) // 10
size = JOB.get("batch_size", 22)  # As many pairs as our default batch has.
arguments = transformers.TrainingArguments(
    out,
    num_train_epochs=JOB["epochs"],
    per_device_train_batch_size=size,
    per_device_eval_batch_size=size,
    train_sampling_strategy="group_by_length",
    eval_strategy="epoch",
    save_strategy="no",
    bf16=JOB["bfloat16"],
    use_cpu=True,
)
trainer = transformers.Trainer(model, arguments, collator, examples[held_out:], examples[:held_out])
trainer.train()
trainer.save_model()
tokenizer.save_pretrained(out)
