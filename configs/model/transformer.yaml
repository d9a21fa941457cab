defaults: [_neural, _self_]
_target_: lmresearch.models.neural.Transformer
width: 128
embedding_size: null
layers: 4
heads: 4
context: 128
stride: null  # of the evaluation windows; null: half the context
init_range: 0.035
embedding_scale: 10.0
recipe:
  batch_size: 16
  sequence_length: ${model.context}
  lr: {adamw: 0.003, muon: 0.02, muon_adamw: 0.01}
