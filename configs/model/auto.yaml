_target_: lmresearch.models.mixture.Auto
choose_tokenizer: true  # false if the command line has a tokenizer setting
# A training text gets BPE if it is longer than either of these.
char_bytes_per_second: 70000  # of the budget
most_char_bytes: 20000000
char_order: 10  # of the n-gram, where characters are chosen
# An LSTM is as wide as both of these allow.
tokens_per_weight: 12  # that it has time to train on
weights_per_token: 1.5  # of the training text
max_epochs: 20  # time beyond this goes to further networks
max_networks: 8
dropout_by_epochs: [[1.5, 0.0], [4, 0.05], [10, 0.18], [20, 0.3]]
least_training_share: 0.3  # of a network's time; if scoring leaves less, there is no network
most_dynamic_share: 0.15  # of a network's time, that dynamic evaluation may take
recipe: {word_vocab_size: 40000, word_fit_bytes: 200000000}  # as for a network
