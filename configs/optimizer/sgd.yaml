_target_: lmresearch.training.SGD
lr: ${oc.select:model.recipe.lr.sgd,2.0}
momentum: 0.0
weight_decay: 0.0
sparse: true  # update only the embedding rows that a step touched
