format_version: 2
choices:
  data: text
  tokenizer: word
  model: ngram
  smoothing: add_one
data:
  _target_: lmresearch.corpus.UserText
  context: stream
  train_fraction: 1.0
  path: /mine/reviews.csv
  valid_path: null
  test_path: null
  field: body
  encoding: utf-8
  tidy: true
  markers: true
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
  order: 2
  across_lines: false
  min_counts: 1
smoothing:
  _target_: lmresearch.models.ngram.AddOne
name: null
author: null
tags: []
seed: 0
init_from: null
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs
tokenizer_run: /runs/text-word-lstm-corpus-width8-samples4-precision_fp32-max_steps24-batch_size4-sequence_length8-checkpoint_every_steps6-b19d8a1f5d
unused:
- data.context
- seed
- target_parameters
