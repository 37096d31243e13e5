# UniDrop on IWSLT14 German-English, for which Wu et al. (2021) report 36.88 BLEU.
# The size and the dropout rates are the paper's. The rest is the usual recipe for this corpus.
# This file has been run for a few steps, on other text, and never to the end.
#
#   keras-unidrop train --config examples/recipes/iwslt14.yaml --out runs/iwslt14 \
#       --source train.de --target train.en --valid-source valid.de --valid-target valid.en

preset: iwslt
data:
  vocabulary_size: 10000
  copy: false  # The published recipe has no added examples.
unidrop:
  residual: 0.3
  attention: 0.1
  activation: 0.1
  qkv: 0.1
  output: 0.1
  decoder_layer: 0.1
  sequence_keep: 0.5
  token: 0.2
  subword: 0.0
training:
  schedule: inverse_sqrt
  batch_tokens: 4096
  peak_rate: 5e-4
  warmup_steps: 4000
  weight_decay: 1e-4
  steps: 300000
  patience: 30
  keep: 10
