"""A whole script with Hugging Face's `Trainer`. Like ours, it validates on a tenth of the data."""

import sys

import transformers
from transformers_task import collate, examples, model, tokenizer
from turns import JOB

out = sys.argv[2]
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
trainer = transformers.Trainer(model, arguments, collate, examples[held_out:], examples[:held_out])
trainer.train()
trainer.save_model()
tokenizer.save_pretrained(out)
