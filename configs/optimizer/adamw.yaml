_target_: lmresearch.training.AdamW
lr: ${oc.select:model.recipe.lr.adamw,0.005}
betas: [0.9, 0.99]
weight_decay: 0.1
sparse: true  # update only the embedding rows that a step touched
