defaults: [_neural, _self_]
_target_: lmresearch.models.neural.DAN
embedding_size: ${oc.select:tokenizer.recipe.embedding_size,half}  # of the width; null: all of it
window: ${oc.select:tokenizer.recipe.dan_window,3}  # a longer mean drifts toward a unigram model
layers: 2
recipe: {batch_size: 256, sequence_length: 8}  # many short rows make a varied batch
