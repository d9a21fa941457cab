_target_: lmresearch.models.ngram.AddOne
