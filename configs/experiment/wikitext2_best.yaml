# @package _global_
# Adaptive and mixed: past the 65.8 of the static AWD-LSTM (Merity et al. 2017), on two cores.
defaults:
  - override /data: wikitext2
  - override /tokenizer: word
  - override /model: mixture

only_for:
  mixture:
    model:
      parts: [model=ngram, experiment=wikitext2_lstm]
      cache: true
      dynamic: true
