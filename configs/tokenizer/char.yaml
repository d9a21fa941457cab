_target_: lmresearch.tokenizers.Char
vocab_size: null  # a ceiling, <eos> and <unk> included
fit_bytes: 200000000  # of a larger text, characters are counted in a sample; null reads it all
recipe:
  ngram_order: 7
  ffnn_order: 9
  dan_window: 2
  embedding_size: 64
  tied: false
  dropout_by_bytes: [[100000, 0.25], [1000000, 0.05], [5000000, 0.0]]
