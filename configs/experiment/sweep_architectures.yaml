# @package _global_
# Every body on equal terms, over three seeds.
defaults:
  - controlled
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ffnn,dan,rnn,gru,lstm,transformer
      seed: 0,1,2
