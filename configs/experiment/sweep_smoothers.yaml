# @package _global_
# Every smoother at orders 2 to 5.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      smoothing: mle,add_k,interpolation,jelinek_mercer,absolute_discounting,witten_bell,katz,kneser_ney,modified_kneser_ney
      ++model.order: 2,3,4,5
