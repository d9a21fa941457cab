# @package _global_
# The model and recipe of PyTorch's word_language_model example, run with --tied --epochs 6.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: lstm
  - override /head: exact
  - override /optimizer: sgd

trainer:
  max_epochs: 6
  batch_size: 20
  sequence_length: 35
  clip_norm: 0.25
  schedule: plateau
  warm_up: 0.0
  unigram_bias: false
  validate_every_steps: epoch
  validation_tokens: 250000  # all of it, as in the example
  patience: null

only_for:
  lstm:
    model: {width: 200, embedding_size: null, embedding_scale: 1.0, layers: 2, dropout: 0.2}
  sgd:
    optimizer: {lr: 20}
