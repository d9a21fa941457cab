# @package _global_
# Past the six-epoch perplexity of PyTorch's example, as soon as possible.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: lstm
  - override /optimizer: muon

trainer:
  max_epochs: 1.85
  batch_size: 48
  sequence_length: 32
  validate_every_steps: 2000

only_for:
  lstm:
    model:
      width: 128
      embedding_size: 80
      dropout: 0.02
  sampled:
    head: {samples: 192}
  muon:
    optimizer: {lr: 0.015, adamw_lr: 0.018, adamw_weight_decay: 0.1}
