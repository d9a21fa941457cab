_target_: lmresearch.models.ngram.Arpa
path: null  # plain, gz, bz2, xz or zst
recipe: {split: whitespace}  # as KenLM and SRILM do
