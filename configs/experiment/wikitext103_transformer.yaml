# @package _global_
# For a GPU. The shape of GPT-2 small.
defaults:
  - override /data: wikitext103
  - override /tokenizer: bpe
  - override /model: transformer
  - override /head: exact
  - override /optimizer: muon

trainer:
  max_epochs: 8
  batch_size: 64
  validation_tokens: 250000
  micro_batches: 2

only_for:
  transformer:
    model:
      width: 768
      embedding_scale: 1.0
      layers: 12
      heads: 12
      context: 1024
      dropout: 0.1
  muon:
    optimizer: {lr: 0.01, adamw_lr: 0.002, adamw_weight_decay: 0.1, sparse: false}
  bpe:
    tokenizer: {vocab_size: 32768}
