# The model in saved_models/de_en. Its card has the command and the results.
preset: mini
data:
  copy: true
model:
  # Depth costs least in the encoder, which runs once for a sentence.
  num_encoder_layers: 4
training:
  steps: 30000
  batch_tokens: 2048
  validate_every: 1000
