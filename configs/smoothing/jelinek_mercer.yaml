_target_: lmresearch.models.ngram.JelinekMercer
weight: auto  # one, or a list from the unigrams up; auto fits one on validation text
