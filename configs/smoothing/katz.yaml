_target_: lmresearch.models.ngram.Katz
threshold: 5  # higher counts are not discounted
ratios: auto  # for each order, the shares that counts of 1, 2, ... keep; auto is Good-Turing
