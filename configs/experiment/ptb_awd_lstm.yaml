# @package _global_
# For a GPU. After the AWD-LSTM of Merity et al. (2017), at 57.3: its depth, widths and dropouts,
# with a projection in place of a narrow last layer, and without its activation penalties.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: lstm
  - override /head: exact
  - override /optimizer: muon

trainer:
  max_epochs: 100
  batch_size: 64
  validation_tokens: 250000
  sequence_length: 70
  clip_norm: 0.25
  average_decay: 0.999
  validate_every_steps: epoch
  patience: null

only_for:
  lstm:
    model:
      width: 1150
      embedding_size: 400
      embedding_scale: 1.0
      layers: 3
      dropout: 0.3
      input_dropout: 0.4
      locked_dropout: true
      embedding_dropout: 0.1
      weight_dropout: 0.5
  muon:
    optimizer: {lr: 0.01, weight_decay: 0.05, adamw_lr: 0.005, adamw_weight_decay: 0.1, sparse: false}
