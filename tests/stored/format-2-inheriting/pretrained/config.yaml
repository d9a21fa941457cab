format_version: 2
choices:
  data: text
  tokenizer: pretrained
  model: pretrained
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
  _target_: lmresearch.training.Pretrained
  name: /model
  revision: null
  context: 32
  stride: null
  start_token: 0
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
name: null
author: null
tags: []
seed: 0
init_from: null
target_parameters: null
metrics: []
dry_run: false
output_dir: /runs
tokenizer_run: null
unused:
- model.revision
- seed
- target_parameters
