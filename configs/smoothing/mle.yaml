_target_: lmresearch.models.ngram.MLE
