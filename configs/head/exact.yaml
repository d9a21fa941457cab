_target_: lmresearch.models.neural.Head
