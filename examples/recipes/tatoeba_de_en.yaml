# The model in saved_models/de_en. Its card has the command and the results.
preset: mini
model:
  # Deep and narrow, so that the export stays under 10 MB and has layers to prune.
  num_encoder_layers: 4
  num_decoder_layers: 4
unidrop:
  encoder_layer: 0.1
training:
  steps: 15000
  warmup_steps: 800
  validate_every: 500
  schedule: inverse_sqrt
  weight_decay: 0.0
  peak_rate: 3e-3
