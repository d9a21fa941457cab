# @package _global_
# For a GPU. The shape and batch of nanoGPT's train_shakespeare_char.
defaults:
  - override /data: shakespeare
  - override /tokenizer: char
  - override /model: transformer
  - override /head: exact
  - override /optimizer: muon

trainer:
  max_steps: 1200
  batch_size: 64
  validation_tokens: 250000

only_for:
  transformer:
    model:
      width: 384
      embedding_scale: 1.0
      layers: 6
      heads: 6
      context: 256
      stride: 256
      dropout: 0.2
      tied: true
  muon:
    optimizer: {lr: 0.02, weight_decay: 0.1, adamw_weight_decay: 0.1, sparse: false}
