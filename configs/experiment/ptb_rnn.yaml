# @package _global_
# An Elman network to set beside Mikolov's (2012), at 124.7.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: rnn
  - override /optimizer: muon

trainer:
  max_epochs: 4
  batch_size: 64
  sequence_length: 32
  validate_every_steps: epoch

only_for:
  rnn:
    model:
      width: 256
      dropout: 0.12
  muon:
    optimizer: {lr: 0.015, adamw_weight_decay: 0.15}
