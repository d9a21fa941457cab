# @package _global_
# A deep averaging network. It cannot see word order, so a short window does best.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: dan
  - override /optimizer: muon

trainer:
  max_epochs: 3
  validate_every_steps: epoch

only_for:
  dan:
    model:
      window: 2
      width: 384
      embedding_size: 128
      embedding_scale: 4.0
      layers: 2
      dropout: 0.1
  muon:
    optimizer: {lr: 0.015, adamw_weight_decay: 0.12}
