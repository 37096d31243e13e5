# TREC's six coarse classes, from scratch. A stratified tenth of the training file validates.
preset: mini
data:
  label: coarse
  encoding: latin-1
training:
  epochs: 20
  keep: 1
  # The paper's kind of recipe, in place of this package's default.
  schedule: inverse_sqrt
  weight_decay: 0.0
  label_smoothing: 0.0
  ngrams: false
