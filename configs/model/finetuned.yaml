# init_from=RUN chooses this if RUN is of model=pretrained, and fills in the architecture.
_target_: lmresearch.models.neural.CausalLM
context: 1024
stride: null
dropout: 0.0
recipe:
  batch_size: 4
  sequence_length: 256
  lr: {adamw: 0.0001, sgd: 0.01, muon: 0.0003, muon_adamw: 0.0001}
