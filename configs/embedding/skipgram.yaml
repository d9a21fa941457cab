_target_: lmresearch.training.SkipGram
window: 2  # on each side; near neighbours say most about grammar
negatives: 5
epochs: 3
lr: 0.05
subsample: 0.001  # tokens more frequent than this are thinned out
