_target_: lmresearch.models.ngram.Arpa
path: null  # plain, gz, bz2, xz or zst
encoding: utf-8
recipe: {split: ascii_whitespace}  # as KenLM and SRILM do
