# WikiText-103 (Merity et al. 2016), CC BY-SA.
defaults: [_common, _self_]
_target_: lmresearch.corpus.Download
folder: wikitext103
files:
  train:
    url: https://wikitext.smerity.com/wikitext-103-v1.zip
    sha256: 242ba0f20b329cfdf1ccc61e9e9e5b59becf189db7f7a81cd2a0e2fc31539590
    member: wikitext-103/wiki.train.tokens
  valid:
    url: https://wikitext.smerity.com/wikitext-103-v1.zip
    sha256: 242ba0f20b329cfdf1ccc61e9e9e5b59becf189db7f7a81cd2a0e2fc31539590
    member: wikitext-103/wiki.valid.tokens
  test:
    url: https://wikitext.smerity.com/wikitext-103-v1.zip
    sha256: 242ba0f20b329cfdf1ccc61e9e9e5b59becf189db7f7a81cd2a0e2fc31539590
    member: wikitext-103/wiki.test.tokens
pads_lines: true
# It comes tokenized, with its own <unk>.
recipe: {split: whitespace, min_count: 1, word_vocab_size: null, word_fit_bytes: null}
