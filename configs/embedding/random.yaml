_target_: lmresearch.training.Embedding
