# @package _global_
# Past the loss of nanoGPT's recipe for a CPU, as soon as possible.
defaults:
  - override /data: shakespeare
  - override /tokenizer: char
  - override /model: transformer
  - override /optimizer: muon

trainer:
  max_steps: 400
  batch_size: 24
  validate_every_steps: 400

only_for:
  transformer:
    model:
      width: 128
      layers: 2
      context: 64
      stride: 64
      dropout: 0.0
  muon:
    optimizer: {lr: 0.02, adamw_lr: 0.006}
