# @package _global_
# Equal terms for every body: one tokenizer, context mode, batch, token budget and size.
defaults:
  - override /tokenizer: bpe
  - override /model: lstm

target_parameters: 2000000
data:
  context: stream
trainer:
  max_epochs: 4
  batch_size: 32
  sequence_length: 64
  patience: null

only_for:
  transformer:
    model: {context: 64}
