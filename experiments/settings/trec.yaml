# TREC's six coarse classes, from scratch. A stratified tenth of the training file validates.
preset: mini
data:
  label: coarse
  encoding: latin-1
training:
  epochs: 20
  keep: 1
