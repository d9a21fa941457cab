defaults: [_common, _self_]
_target_: lmresearch.corpus.UserText
path: null  # a file, a folder or a glob
valid_path: null
test_path: null
field: null  # of each JSON Lines record; `text` for files named .jsonl
encoding: utf-8
tidy: true  # false takes the text byte for byte
