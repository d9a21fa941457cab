context: stream  # or line: each line is a text of its own
train_fraction: 1.0  # of the training text, from its start; held-out text stays the same
