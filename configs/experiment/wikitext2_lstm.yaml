# @package _global_
# The network of wikitext2_best.
defaults:
  - override /data: wikitext2
  - override /tokenizer: word
  - override /model: lstm
  - override /optimizer: muon

trainer:
  max_epochs: 6
  batch_size: 64
  sequence_length: 32
  patience: null

only_for:
  lstm:
    model:
      width: 384
      embedding_size: 192
      dropout: 0.18
      locked_dropout: true
      embedding_dropout: 0.04
      weight_dropout: 0.1
  muon:
    optimizer: {lr: 0.015, weight_decay: 0.04, adamw_lr: 0.015, adamw_weight_decay: 0.09}
