# Tatoeba's first 10,000 pairs, less those with a side of over 18 subwords.
preset: mini
data:
  vocabulary_size: 1000
  max_length: 19
  copy: false
training:
  epochs: 100
  validate_every: 200
  # The plain model's BLEU still rises after its loss has turned, so BLEU picks the checkpoint.
  monitor: val_bleu
  keep: 1
  # The paper's kind of recipe, in place of this package's default.
  schedule: inverse_sqrt
  weight_decay: 0.0
  peak_rate: 3e-3
