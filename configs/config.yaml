defaults:
  - _self_
  - data: pydocs
  - tokenizer: word
  - model: ngram
  - head: sampled
  - smoothing: modified_kneser_ney
  - embedding: random
  - optimizer: muon
  - trainer: default
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

name: null  # name, author and tags label a run without changing its identity
author: null
tags: []
seed: 0
init_from: null  # a run whose tokenizer, architecture and weights this one starts from
target_parameters: null  # fits a neural model's width to this size
metrics: []  # functions of your own, as module.function; they do not change a run's identity
dry_run: false  # prints each job's parameters and steps, and trains nothing
output_dir: outputs

hydra:
  job:
    name: lmresearch train
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}/.sweeps
    subdir: .
