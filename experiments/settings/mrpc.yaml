# MRPC on MiniLM. GLUE hides its test labels, so its development split is the test data here.
pretrained: sentence-transformers/all-MiniLM-L6-v2
training:
  epochs: 3
  validate_every: 52
  keep: 1
