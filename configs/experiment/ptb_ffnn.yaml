# @package _global_
# A feed-forward model to set beside the one in Mikolov (2012), at 140.2.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: ffnn
  - override /optimizer: muon

trainer:
  max_epochs: 4
  validate_every_steps: epoch

only_for:
  ffnn:
    model:
      order: 7
      width: 384
      embedding_size: 128
      dropout: 0.15
  muon:
    optimizer: {lr: 0.015, adamw_weight_decay: 0.15}
