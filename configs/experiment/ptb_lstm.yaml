# @package _global_
# An LSTM to set beside the medium one of Zaremba et al. (2014), at 82.7.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: lstm
  - override /optimizer: muon

trainer:
  max_epochs: 13
  batch_size: 64
  sequence_length: 32
  patience: null

only_for:
  lstm:
    model:
      width: 384
      embedding_size: 256
      dropout: 0.3
      locked_dropout: true
      embedding_dropout: 0.08
      weight_dropout: 0.2
  muon:
    optimizer: {lr: 0.015, weight_decay: 0.04, adamw_lr: 0.015, adamw_weight_decay: 0.15}
