_target_: lmresearch.models.ngram.AddK
k: auto  # fitted on validation text
