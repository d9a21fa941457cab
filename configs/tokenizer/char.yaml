_target_: lmresearch.tokenizers.Char
vocab_size: null  # a ceiling, <eos> and <unk> included
fit_bytes: 200000000  # of a larger text, characters are counted in a sample; null reads it all
recipe:
  ngram_order: 7
  ffnn_order: 9
  dan_window: 2
  embedding_size: 48
  embedding_scale: 4.0
  muon_lr: 0.033
  decay_by_bytes: [[1000000, 0.05], [50000000, 0.02]]
  tied: false
  dropout_by_bytes: [[100000, 0.25], [1000000, 0.05], [5000000, 0.0]]
