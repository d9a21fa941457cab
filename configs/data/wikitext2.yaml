# WikiText-2 (Merity et al. 2016), CC BY-SA.
defaults: [_common, _self_]
_target_: lmresearch.corpus.Download
folder: wikitext2
files:
  train:
    url: https://raw.githubusercontent.com/pytorch/examples/d5678bc8ac0cdd79dbd5e44d4130271018bcec4e/word_language_model/data/wikitext-2/train.txt
    sha256: 9e9fa1ad55b1c2c95b08e37dd8e653f638fac2c6de904b79e813611eefbc985f
  valid:
    url: https://raw.githubusercontent.com/pytorch/examples/d5678bc8ac0cdd79dbd5e44d4130271018bcec4e/word_language_model/data/wikitext-2/valid.txt
    sha256: f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8
  test:
    url: https://raw.githubusercontent.com/pytorch/examples/d5678bc8ac0cdd79dbd5e44d4130271018bcec4e/word_language_model/data/wikitext-2/test.txt
    sha256: d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0
pads_lines: true
# It comes tokenized, with its own <unk>.
recipe: {split: whitespace, min_count: 1, word_vocab_size: null, word_fit_bytes: null}
