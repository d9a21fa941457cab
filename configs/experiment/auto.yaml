# @package _global_
# The best model of a text that the budget allows: lmresearch train experiment=auto data.path=FILE
defaults:
  - override /data: text
  - override /tokenizer: bpe
  - override /model: auto

trainer:
  max_seconds: 120
