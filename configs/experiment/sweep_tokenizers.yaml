# @package _global_
# Every tokenizer at four ceilings on the vocabulary.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      tokenizer: char,word,bpe
      ++tokenizer.vocab_size: 500,2000,8000,32000
