# @package _global_
# Past the 1.47 nats a character that nanoGPT reports from a GPU, as soon as possible.
defaults:
  - override /data: shakespeare
  - override /tokenizer: char
  - override /model: lstm
  - override /optimizer: muon

trainer:
  max_epochs: 3
  batch_size: 64
  sequence_length: 48
  validate_every_steps: epoch

only_for:
  lstm:
    model:
      width: 320
      dropout: 0.05
  muon:
    optimizer: {lr: 0.03}
