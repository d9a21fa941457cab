_target_: lmresearch.models.ngram.Interpolation
weights: auto  # [floor, unigram, ..., top order], or fitted on validation text
