# @package _global_
# For a GPU.
defaults:
  - override /data: text8
  - override /tokenizer: char
  - override /model: transformer
  - override /head: exact
  - override /optimizer: muon

trainer:
  max_epochs: 10
  batch_size: 64
  validation_tokens: 250000

only_for:
  transformer:
    model:
      width: 512
      embedding_scale: 1.0
      layers: 12
      heads: 8
      context: 512
      dropout: 0.1
  muon:
    optimizer: {lr: 0.01, adamw_lr: 0.002, adamw_weight_decay: 0.1, sparse: false}
