# Transformer-Tiny on Multi30k English-German, for which Wu et al. (ACL 2021) report 41.02 BLEU on
# the lower-cased, tokenised text. Score that form with `evaluate --tokenize none`.
# That work averages the last 10 checkpoints, and this run at most the best 10.
# This file has been run for a few steps, and never to the end.
#
#   keras-unidrop train --config examples/recipes/multi30k_tiny.yaml --out runs/multi30k \
#       --source train.en --target train.de --valid-source val.en --valid-target val.de
#
# It is the published baseline. Add `--unidrop on` for UniDrop.

preset: tiny
data:
  vocabulary_size: 10000
  copy: false  # The published recipe has no added examples.
unidrop: off
training:
  schedule: inverse_sqrt
  batch_tokens: 4096
  accumulation_steps: 2
  peak_rate: 5e-3
  warmup_steps: 2000
  weight_decay: 0
  steps: 8000
  patience: 10
  keep: 10
