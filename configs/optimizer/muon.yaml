_target_: lmresearch.training.Muon
lr: ${oc.select:model.recipe.lr.muon,${oc.select:tokenizer.recipe.muon_lr,0.018}}  # of the hidden matrices
momentum: 0.95
iterations: 5  # of Newton-Schulz
weight_decay: 0.03
adamw_lr: ${oc.select:model.recipe.lr.muon_adamw,0.02}  # of the embeddings, the head, biases and gains
adamw_weight_decay: null  # of the embeddings and the head; null follows the size of the training text
# [bytes of training text, decay]. In a large text, a rare word must be remembered for longer.
decay_by_bytes: ${oc.select:tokenizer.recipe.decay_by_bytes,${optimizer.recipe.decay_by_bytes}}
betas: [0.9, 0.99]
sparse: true  # update only the embedding rows that a step touched, by RMSprop; false: all, by AdamW
recipe:
  decay_by_bytes: [[100000, 0.9], [1500000, 0.3], [5000000, 0.12], [50000000, 0.02]]
