format_version: 2
choices:
  data: text
  tokenizer: pretrained
  model: finetuned
  head: exact
  embedding: random
  optimizer: adamw
  trainer: default
data:
  _target_: lmresearch.corpus.UserText
  context: stream
  train_fraction: 1.0
  path: /corpus
  valid_path: null
  test_path: null
  field: null
  encoding: utf-8
  tidy: true
  markers: false
  detect: true
  split: spread
tokenizer:
  _target_: lmresearch.tokenizers.ModelTokenizer
  name: /model
  revision: null
model:
  _target_: lmresearch.models.neural.CausalLM
  dropout: 0.0
  architecture: "{\n  \"activation_function\": \"gelu_new\",\n  \"add_cross_attention\":
    false,\n  \"architectures\": [\n    \"GPT2LMHeadModel\"\n  ],\n  \"attn_pdrop\":
    0.1,\n  \"bos_token_id\": 0,\n  \"dtype\": \"float32\",\n  \"embd_pdrop\": 0.1,\n
    \ \"eos_token_id\": 1,\n  \"initializer_range\": 0.3,\n  \"intermediate_size\":
    16,\n  \"layer_norm_epsilon\": 1e-05,\n  \"model_type\": \"gpt2\",\n  \"n_embd\":
    8,\n  \"n_head\": 2,\n  \"n_inner\": null,\n  \"n_layer\": 1,\n  \"n_positions\":
    32,\n  \"pad_token_id\": null,\n  \"reorder_and_upcast_attn\": false,\n  \"resid_pdrop\":
    0.1,\n  \"scale_attn_by_inverse_layer_idx\": false,\n  \"scale_attn_weights\":
    true,\n  \"summary_activation\": null,\n  \"summary_first_dropout\": 0.1,\n  \"summary_proj_to_labels\":
    true,\n  \"summary_type\": \"cls_index\",\n  \"summary_use_proj\": true,\n  \"tie_word_embeddings\":
    true,\n  \"transformers_version\": \"5.27.1\",\n  \"use_cache\": true,\n  \"vocab_size\":
    330\n}\n"
  start_token: 0
  context: 32
  stride: null
head:
  _target_: lmresearch.models.neural.Head
embedding:
  _target_: lmresearch.training.Embedding
optimizer:
  _target_: lmresearch.training.AdamW
  lr: 0.0001
  weight_decay: 0.1
  sparse: true
  betas:
  - 0.9
  - 0.99
trainer:
  _target_: lmresearch.training.TrainerSettings
  device: cpu
  precision: auto
  compile: false
  tokens_on_device: false
  jobs_per_device: 1
  max_steps: 10
  max_epochs: null
  max_seconds: null
  default_epochs: 8.0
  default_max_steps: 20000
  batch_size: 4
  sequence_length: 8
  carry_steps: null
  micro_batches: 1
  dropout_by_bytes:
  - - 400000
    - 0.4
  - - 5000000
    - 0.15
  - - 50000000
    - 0.0
  clip_norm: 1.0
  schedule: linear
  warm_up: 0.02
  decay: 0.7
  final_lr_scale: 0.0
  plateau_factor: 0.25
  average_decay: 0.0
  unigram_bias: true
  validate_every_steps: auto
  validation_tokens: 32768
  patience: 4
  log_every_steps: 10
  checkpoint_every_steps: null
name: null
author: null
tags: []
seed: 0
init_from: /runs/text-pretrained-pretrained-16aa5e541a
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs
tokenizer_run: /runs/text-pretrained-pretrained-16aa5e541a
unused:
- embedding
- trainer.carry_steps
- trainer.default_epochs
- trainer.default_max_steps
- trainer.dropout_by_bytes
- trainer.plateau_factor
- trainer.unigram_bias
