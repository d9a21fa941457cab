_target_: lmresearch.models.mixture.Mixture
parts: [model=ngram, model=lstm]  # each one's overrides, as in "model=lstm model.width=128"
cache: false  # caches under a learnt gate, in place of fixed weights
dynamic: false  # the caches, and dynamic evaluation of each network
recipe: {word_vocab_size: 40000, word_fit_bytes: 200000000}  # as for a network
