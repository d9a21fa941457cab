_target_: lmresearch.tokenizers.BPE
vocab_size: 4000  # a ceiling, the 256 bytes included
alphabet: byte  # or char: no token splits a character
across_spaces: false  # true allows tokens such as "White House"
fit_bytes: 200000000  # of a larger text, merges are learnt from a sample; null reads it all
