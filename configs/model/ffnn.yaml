defaults: [_neural, _self_]
_target_: lmresearch.models.neural.FeedForward
embedding_size: ${oc.select:tokenizer.recipe.embedding_size,half}  # of the width; null: all of it
order: ${oc.select:tokenizer.recipe.ffnn_order,5}
recipe: {batch_size: 256, sequence_length: 8}  # many short rows make a varied batch
