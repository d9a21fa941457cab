_target_: lmresearch.tokenizers.Pretrained
name: openai-community/gpt2  # on the Hugging Face hub, or the path of a tokenizer.json
