defaults: [_common, _self_]
_target_: lmresearch.corpus.UserText
path: null  # a file, a folder, a glob or a zip archive
valid_path: null
test_path: null
split: spread  # where missing held-out text comes from: spread, tail, or none (the training text)
field: null  # a JSON key, or a CSV, TSV or Parquet column; null: text
encoding: utf-8
tidy: true  # false takes the text byte for byte
markers: false  # true drops <s> and </s> from the ends of each line
detect: true  # false: JSON, CSV and TSV are plain text, and only names like test.txt make splits
