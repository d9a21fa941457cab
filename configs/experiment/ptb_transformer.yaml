# @package _global_
# A small Transformer, and the best static part of ptb_best.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: transformer
  - override /optimizer: muon

trainer:
  max_epochs: 10
  batch_size: 32
  patience: null

only_for:
  transformer:
    model:
      width: 160
      context: 64
      dropout: 0.16
      embedding_dropout: 0.08
  muon:
    optimizer: {lr: 0.015, weight_decay: 0.06, adamw_weight_decay: 0.15}
