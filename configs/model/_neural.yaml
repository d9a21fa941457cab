width: 256
embedding_size: ${oc.select:tokenizer.recipe.embedding_size,null}  # null: the width; or half
layers: 1
tied: ${oc.select:tokenizer.recipe.tied,true}  # the head's weights are the embeddings
dropout: null  # null follows the size of the training text
input_dropout: null  # of the embeddings' features; null: the same as dropout
embedding_dropout: 0.0  # of whole words
init_range: 0.1  # of the embeddings and the head
# Multiplies the embeddings as inputs, but not as the head's weights.
embedding_scale: ${oc.select:tokenizer.recipe.embedding_scale,2.0}
recipe:
  word_vocab_size: 40000  # exact scores slow with each word, and rarer ones are spelt as cheaply
  word_fit_bytes: 200000000
