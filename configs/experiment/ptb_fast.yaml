# @package _global_
# Past the six-epoch perplexity of PyTorch's example, as soon as possible.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: lstm
  - override /optimizer: muon

trainer:
  max_epochs: 1.6
  batch_size: 64
  sequence_length: 24
  validate_every_steps: 1000

only_for:
  lstm:
    model:
      width: 320
      embedding_size: 192
      dropout: 0.05
  muon:
    optimizer: {lr: 0.025, weight_decay: 0.03, adamw_lr: 0.01, adamw_weight_decay: 0.1}
