defaults: [_neural, _self_]
embedding_size: ${oc.select:tokenizer.recipe.embedding_size,half}  # of the width; null: all of it
locked_dropout: false  # one mask for all time steps
weight_dropout: 0.0  # of the hidden-to-hidden weights
unbroken: false  # evaluate in one pass, in place of windows
