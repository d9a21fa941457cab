format_version: 2
choices:
  data: text
  tokenizer: word
  model: mixture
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
  _target_: lmresearch.models.mixture.Mixture
  parts:
  - model=ngram model.order=1
  - model=ngram model.order=2
  cache: false
  dynamic: false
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
- target_parameters
