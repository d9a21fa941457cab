_target_: lmresearch.models.ngram.ModifiedKneserNey
discounts: auto  # [[D1, D2, D3+], ...] from the unigrams up; auto estimates them
