_target_: lmresearch.models.ngram.NGram
order: ${oc.select:tokenizer.recipe.ngram_order,5}
across_lines: false  # true looks past line ends, if data.context=stream
min_counts: 1  # from the bigrams up, or a list from the unigrams up, such as [1,1,2]
