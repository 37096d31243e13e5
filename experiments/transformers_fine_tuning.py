"""Fine-tunes a translator with the defaults of `transformers`' trainer, for so many updates."""

import sys
from pathlib import Path

import transformers

name, prefix, sources, targets, updates, out = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
sides = (Path(path).read_text("utf-8").splitlines() for path in (sources, targets))
trainer = transformers.Seq2SeqTrainer(
    model,
    transformers.Seq2SeqTrainingArguments(out, max_steps=int(updates), save_strategy="no"),
    transformers.DataCollatorForSeq2Seq(tokenizer, model),
    [tokenizer(prefix + s, text_target=t) for s, t in zip(*sides, strict=True)],
)
trainer.train()
trainer.save_model()
tokenizer.save_pretrained(out)
