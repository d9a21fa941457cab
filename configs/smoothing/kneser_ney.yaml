_target_: lmresearch.models.ngram.KneserNey
discount: auto  # one, or a list from the unigrams up; auto estimates one for each order
