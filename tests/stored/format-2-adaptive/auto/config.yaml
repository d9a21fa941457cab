format_version: 2
choices:
  data: text
  tokenizer: char
  model: auto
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
  _target_: lmresearch.models.mixture.Auto
  choose_tokenizer: true
  char_bytes_per_second: 70000.0
  most_char_bytes: 20000000
  char_order: 3
  tokens_per_weight: 12.0
  weights_per_token: 1.5
  max_epochs: 20.0
  max_networks: 8
  dropout_by_epochs:
  - - 1.5
    - 0.0
  - - 4.0
    - 0.05
  - - 10.0
    - 0.18
  - - 20.0
    - 0.3
  least_training_share: 0.3
  most_dynamic_share: 0.15
trainer:
  _target_: lmresearch.training.TrainerSettings
  device: auto
  precision: auto
  compile: false
  tokens_on_device: false
  jobs_per_device: 1
  max_steps: null
  max_epochs: null
  max_seconds: 120.0
  default_epochs: 8.0
  default_max_steps: 20000
  batch_size: 64
  sequence_length: 32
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
  validation_tokens: null
  patience: 4
  log_every_steps: 10
  checkpoint_every_steps: null
name: null
author: null
tags: []
seed: 0
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs
unused:
- target_parameters
- trainer.average_decay
- trainer.batch_size
- trainer.checkpoint_every_steps
- trainer.clip_norm
- trainer.compile
- trainer.decay
- trainer.default_epochs
- trainer.default_max_steps
- trainer.dropout_by_bytes
- trainer.final_lr_scale
- trainer.log_every_steps
- trainer.max_epochs
- trainer.max_steps
- trainer.micro_batches
- trainer.patience
- trainer.plateau_factor
- trainer.schedule
- trainer.sequence_length
- trainer.tokens_on_device
- trainer.unigram_bias
- trainer.validate_every_steps
- trainer.validation_tokens
- trainer.warm_up
