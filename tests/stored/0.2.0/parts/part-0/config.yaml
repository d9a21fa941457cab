format_version: 2
choices:
  data: text
  tokenizer: word
  model: ngram
  smoothing: modified_kneser_ney
data:
  _target_: lmresearch.corpus.UserText
  context: stream
  train_fraction: 1.0
  path: /corpus
  valid_path: null
  test_path: null
  field: null
  encoding: utf-8
  tidy: true
  markers: false
  detect: true
  split: spread
tokenizer:
  _target_: lmresearch.tokenizers.Word
  split: punctuation
  min_count: 2
  vocab_size: 40000
  lowercase: false
  fit_bytes: 200000000
model:
  _target_: lmresearch.models.ngram.NGram
  order: 1
  across_lines: false
  min_counts: 1
smoothing:
  _target_: lmresearch.models.ngram.ModifiedKneserNey
  discounts: auto
name: null
author: null
tags: []
seed: 0
init_from: null
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs
tokenizer_run: null
unused:
- data.context
- model.min_counts
- seed
- target_parameters
