format_version: 2
choices:
  data: text
  tokenizer: word
  model: lstm
  head: sampled
  embedding: random
  optimizer: muon
  trainer: default
data:
  _target_: lmresearch.corpus.UserText
  context: stream
  train_fraction: 1.0
  path: /corpus
  valid_path: null
  test_path: null
  field: null
  encoding: utf-8
  tidy: true
  markers: false
  detect: true
  split: spread
tokenizer:
  _target_: lmresearch.tokenizers.Word
  split: punctuation
  min_count: 2
  vocab_size: 40000
  lowercase: false
  fit_bytes: 200000000
model:
  _target_: lmresearch.models.neural.LSTM
  width: 8
  embedding_size: half
  layers: 1
  tied: true
  dropout: 0.4
  input_dropout: null
  embedding_dropout: 0.0
  init_range: 0.1
  embedding_scale: 2.0
  locked_dropout: false
  weight_dropout: 0.0
  unbroken: false
head:
  _target_: lmresearch.models.neural.SampledHead
  samples: 4
embedding:
  _target_: lmresearch.training.Embedding
optimizer:
  _target_: lmresearch.training.Muon
  lr: 0.018
  weight_decay: 0.03
  sparse: true
  momentum: 0.95
  iterations: 5
  adamw_lr: 0.02
  adamw_weight_decay: 0.9
  decay_by_bytes:
  - - 100000
    - 0.9
  - - 1500000
    - 0.3
  - - 5000000
    - 0.12
  - - 50000000
    - 0.02
  betas:
  - 0.9
  - 0.99
trainer:
  _target_: lmresearch.training.TrainerSettings
  device: cpu
  precision: fp32
  compile: false
  tokens_on_device: false
  jobs_per_device: 1
  max_steps: 30
  max_epochs: null
  max_seconds: null
  default_epochs: 8.0
  default_max_steps: 20000
  batch_size: 4
  sequence_length: 8
  carry_steps: null
  micro_batches: 1
  dropout_by_bytes:
  - - 400000
    - 0.4
  - - 5000000
    - 0.15
  - - 50000000
    - 0.0
  clip_norm: 1.0
  schedule: linear
  warm_up: 0.02
  decay: 0.7
  final_lr_scale: 0.0
  plateau_factor: 0.25
  average_decay: 0.0
  unigram_bias: true
  validate_every_steps: auto
  validation_tokens: 29855
  patience: 4
  log_every_steps: 10
  checkpoint_every_steps: 6
name: text-word-lstm
author: null
tags: []
seed: 0
init_from: null
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs
tokenizer_run: null
unused:
- optimizer.decay_by_bytes
- trainer.default_epochs
- trainer.default_max_steps
- trainer.dropout_by_bytes
- trainer.plateau_factor
