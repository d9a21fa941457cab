_target_: lmresearch.tokenizers.Word
split: ${oc.select:model.recipe.split,${oc.select:data.recipe.split,punctuation}}  # or whitespace
min_count: ${oc.select:data.recipe.min_count,2}  # at 1, training never sees <unk>
vocab_size: null  # a ceiling, <eos> and <unk> included
lowercase: false
