# text8 (Matt Mahoney): one line of 100 MB from English Wikipedia.
defaults: [_common, _self_]
_target_: lmresearch.corpus.Download
folder: text8
files:
  input:
    url: https://mattmahoney.net/dc/text8.zip
    sha256: a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232
    member: text8
