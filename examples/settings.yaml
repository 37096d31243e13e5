# Every setting of `keras-unidrop train --config`, at its value with the `mini` preset.
# A file needs only the keys that it changes. Flags win over the file, and the file over the preset.

preset: mini                # mini, tiny, iwslt, base or big
seed: 1
start_from: null            # a run folder or an export whose model to fine-tune
pretrained: null            # or a Hugging Face translator, which brings its own size and recipe
source_prefix: null         # what tells it the direction, where its files do not
source_language: null
target_language: null

data:                       # Paths count from the working directory.
  source: null              # Training data: `source` with `target`, or `pairs` or `tfds`.
  target: null              # Each key for a file also takes a list of files.
  pairs: null
  tfds: null
  valid_source: null        # With no validation data, some pairs are held out.
  valid_target: null
  valid_pairs: null
  monolingual_source: null  # further sentences of one language, one a line
  monolingual_target: null
  pool_size: null           # the most of them to use; null: what the budget can read
  tfds_dir: null
  languages: null           # the source and the target, such as [de, en]
  columns: null             # or a table's two columns, by number or by header name
  header: null              # whether a table has one; null finds out
  encoding: null            # UTF-8, or what a byte order mark says
  separator: null           # between a table's cells, such as ";" or tab; null finds out
  quote: null               # around its cells, or none; null finds out
  sheet: null               # of a workbook; null finds out
  vocabulary_size: null     # the most subwords of both languages; null: 4,000, or fewer for little text
  max_length: null          # pairs with a side of more subwords are dropped
  copy: null                # learn to copy numbers, fields, tags and names; null: if the targets do
  source_numbers: null      # how the sources write a thousand and a half, such as "1.000,5"; null finds out
  target_numbers: null      # how translations write it, or keep; null: as the targets do
  split_sentences: null     # translate lines sentence by sentence; null: if the data is single ones
  pack: true                # several pairs in each row

model:
  num_encoder_layers: 2
  num_decoder_layers: 2
  hidden_dim: 128
  intermediate_dim: 256
  num_heads: 4
  normalize_first: true     # pre-norm
  activation: relu          # relu, gelu or silu
  learned_positions: false
  max_positions: 1024       # the length of the learned tables

# The default is `unidrop: auto`. `unidrop: off` is the plain Transformer, and `unidrop: on` the
# paper's rates, which follow. A file that names some rates changes only those.
unidrop:
  residual: 0.1             # the Transformer's own dropout
  attention: 0.1            # FD-1
  activation: 0.1           # FD-2
  qkv: 0.1                  # FD-3
  output: 0.1               # FD-4
  encoder_layer: 0.0        # LayerDrop
  decoder_layer: 0.1
  head: 0.0                 # DropHead
  head_schedule: null       # [warmup_steps, total_steps]
  masked_heads: 0           # HeadMask
  sequence_keep: 0.5        # data dropout: the share of sentences that stay whole
  token: 0.2                # the drop rate in the others
  subword: 0.0              # how often a subword is split in two
  data_mode: delete         # or blank
  data_side: source         # target and both need `data_mode: blank`
  whole_words: false

training:
  steps: null               # The budget. With none: 100 epochs and a patience of 10.
  epochs: null
  minutes: null
  batch_tokens: 1024        # positions on each side of a batch, over all devices
  accumulation_steps: 1     # batches in an update
  peak_rate: 0.005
  warmup_steps: null        # 400, or a fifth of a short run
  schedule: null            # linear, to zero at the budget's end; with no budget, inverse_sqrt
  label_smoothing: 0.1
  weight_decay: 0.1         # decoupled, as in AdamW, and not on biases and norms
  labelled_share: null      # beside such sentences, the real pairs' share of a pass; null: 0.3
  lora: null                # a rank: freeze the model that it starts from, and learn small changes
  clip_norm: null           # global norm, after the all-reduce
  consistency: 0.0          # R-Drop's weight; above 0, each batch passes through twice
  precision: auto           # or float32, mixed_bfloat16, mixed_float16
  devices: auto             # or cpu, a number, or names such as "gpu:0,gpu:1"
  validate_every: null      # updates; by default an epoch, but from 100 to 1,000
  monitor: val_loss         # or val_bleu
  bleu_tokenize: null       # 13a, intl, zh, char, ja-mecab, ko-mecab or none; null goes by the script
  patience: null            # stop after so many validations without a gain
  keep: 5                   # the best checkpoints, which the final model may average
  checkpoint_steps: null
  checkpoint_minutes: 5.0
  tensorboard: false
