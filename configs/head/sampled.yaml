_target_: lmresearch.models.neural.SampledHead
samples: 512  # drawn for each step, beside its targets; up to twice as many words are all kept
