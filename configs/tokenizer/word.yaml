_target_: lmresearch.tokenizers.Word
# punctuation, whitespace, or ascii_whitespace, which keeps a no-break space inside its word
split: ${oc.select:model.recipe.split,${oc.select:data.recipe.split,punctuation}}
min_count: ${oc.select:data.recipe.min_count,2}  # at 1, training never sees <unk>
# A ceiling, <eos> and <unk> included. Only neural models have one by default.
vocab_size: ${oc.select:data.recipe.word_vocab_size,${oc.select:model.recipe.word_vocab_size,null}}
lowercase: false
# Of a larger text, words are counted in a sample. Only neural models take one by default.
fit_bytes: ${oc.select:data.recipe.word_fit_bytes,${oc.select:model.recipe.word_fit_bytes,null}}
