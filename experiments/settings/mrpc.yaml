# MRPC on MiniLM. GLUE hides its test labels, so its development split is the test data here.
pretrained: sentence-transformers/all-MiniLM-L6-v2
training:
  epochs: 3
  validate_every: 52
  keep: 1
  # The paper's kind of recipe, in place of this package's default.
  schedule: inverse_sqrt
  weight_decay: 0.0
  peak_rate: 2.4e-4
  warmup_steps: 100
  fit_head: false
  refit_head: false
