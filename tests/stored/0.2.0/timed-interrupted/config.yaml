format_version: 2
choices:
  data: text
  tokenizer: char
  model: transformer
  head: sampled
  embedding: random
  optimizer: adamw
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
  _target_: lmresearch.tokenizers.Char
  vocab_size: null
  fit_bytes: 200000000
model:
  _target_: lmresearch.models.neural.Transformer
  width: 8
  embedding_size: null
  layers: 1
  tied: false
  dropout: 0.25
  input_dropout: null
  embedding_dropout: 0.0
  init_range: 0.035
  embedding_scale: 10.0
  heads: 2
  context: 8
  stride: null
head:
  _target_: lmresearch.models.neural.SampledHead
  samples: 512
embedding:
  _target_: lmresearch.training.Embedding
optimizer:
  _target_: lmresearch.training.AdamW
  lr: 0.003
  weight_decay: 0.1
  sparse: true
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
  max_steps: 24
  max_epochs: null
  max_seconds: 60.0
  default_epochs: 8.0
  default_max_steps: 20000
  batch_size: 4
  sequence_length: 8
  carry_steps: null
  micro_batches: 1
  dropout_by_bytes:
  - - 100000
    - 0.25
  - - 1000000
    - 0.05
  - - 5000000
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
  validation_tokens: 32768
  patience: 4
  log_every_steps: 10
  checkpoint_every_steps: 6
name: null
author: null
tags: []
seed: 0
init_from: null
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs/timed
tokenizer_run: null
unused:
- trainer.carry_steps
- trainer.default_epochs
- trainer.default_max_steps
- trainer.plateau_factor
