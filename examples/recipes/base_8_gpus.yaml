# Transformer base (Vaswani et al., 2017) with UniDrop, on 8 GPUs: 4,096 positions on each.
# This file has been run for a few steps, on logical CPU devices with a smaller batch, and never
# on a GPU or to the end.
#
#   keras-unidrop train --config examples/recipes/base_8_gpus.yaml --out runs/base \
#       --source train.en --target train.de --valid-source valid.en --valid-target valid.de

preset: base
data:
  vocabulary_size: 32000
  max_length: 128
unidrop: on
training:
  schedule: inverse_sqrt
  devices: 8
  precision: mixed_float16
  batch_tokens: 32768
  peak_rate: 7e-4
  warmup_steps: 4000
  clip_norm: 1.0
  steps: 100000
  validate_every: 2000
  checkpoint_minutes: 10
  keep: 5
