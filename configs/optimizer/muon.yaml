_target_: lmresearch.training.Muon
lr: ${oc.select:model.recipe.lr.muon,0.025}  # of the hidden matrices
momentum: 0.95
iterations: 5  # of Newton-Schulz
weight_decay: 0.03
adamw_lr: 0.02  # of the embeddings, the head, biases and gains
adamw_weight_decay: 0.1
betas: [0.9, 0.99]
sparse: true  # update only the embedding rows that a step touched
