run: null  # whose fitted tokenizer is used as it is
