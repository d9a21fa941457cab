_target_: lmresearch.tokenizers.Char
vocab_size: null  # a ceiling, <eos> and <unk> included
recipe: {ngram_order: 7, ffnn_order: 9, dan_window: 3, embedding_size: 64, tied: false, dropout: 0.1}
