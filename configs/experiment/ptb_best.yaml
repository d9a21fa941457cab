# @package _global_
# Adaptive and mixed: past the 57.3 of the static AWD-LSTM (Merity et al. 2017), on two cores.
defaults:
  - override /data: ptb
  - override /tokenizer: word
  - override /model: mixture

only_for:
  mixture:
    model:
      parts:
        - model=ngram
        - experiment=ptb_transformer
        - experiment=ptb_lstm model.width=320 model.embedding_size=192 model.dropout=0.22 trainer.max_epochs=9
      cache: true
      dynamic: true
