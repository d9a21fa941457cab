# @package _global_
# For a GPU. The shape and batch of nanoGPT's train_shakespeare_char.
defaults:
  - override /data: shakespeare
  - override /tokenizer: char
  - override /model: transformer
  - override /optimizer: muon

trainer:
  max_steps: 1200
  batch_size: 64

only_for:
  transformer:
    model:
      width: 384
      layers: 6
      heads: 6
      context: 256
      stride: 256
      dropout: 0.2
      tied: true
  muon:
    optimizer: {lr: 0.02, weight_decay: 0.1}
