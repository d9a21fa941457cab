# @package _global_
# A count model and a neural one on more and more of the training text.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ngram,lstm
      ++data.train_fraction: 0.125,0.25,0.5,1.0
