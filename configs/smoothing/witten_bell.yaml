_target_: lmresearch.models.ngram.WittenBell
