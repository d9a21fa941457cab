# @package _global_
# The shape, batch, steps and optimizer of nanoGPT's recipe for a CPU.
defaults:
  - override /data: shakespeare
  - override /tokenizer: char
  - override /model: transformer
  - override /optimizer: adamw

trainer:
  max_steps: 2000
  batch_size: 12
  sequence_length: 64
  schedule: cosine
  warm_up: 0.05
  decay: 0.95
  final_lr_scale: 0.1
  validate_every_steps: 1000

only_for:
  transformer:
    model: {width: 128, layers: 4, heads: 4, context: 64, stride: 64, dropout: 0.0, tied: true}
  adamw:
    optimizer: {lr: 0.001}
