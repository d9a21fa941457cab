import json

import numpy as np
import pytest
import regex
import tokenizers
from helpers import AWKWARD, fitted, held_out, options, prose
from hypothesis import given
from hypothesis import strategies as st

from lmresearch import UserError
from lmresearch.config.compose import compose
from lmresearch.corpus import Block, Text
from lmresearch.corpus import text as text_module
from lmresearch.tokenizers import BPE, Char, Pretrained, Tokenizer, Word, bpe, word
from lmresearch.tokenizers.pretrained import pieces

TRAIN = prose(200) + AWKWARD * 2
VARIANTS = [
    [f"tokenizer={name}"] for name in options("tokenizer") if name not in ("pretrained", "stored")
] + [
    ["tokenizer=word", "tokenizer.split=whitespace", "tokenizer.min_count=1"],
    ["tokenizer=word", "tokenizer.lowercase=true"],
    ["tokenizer=bpe", "tokenizer.alphabet=char"],
    ["tokenizer=bpe", "tokenizer.across_spaces=true"],
]
texts = st.lists(
    st.sampled_from(
        [
            *AWKWARD,
            "The",
            "CAT",
            "cAt",
            " ",
            "\n",
            "<unk>",
            "ΟΔΟΣ",
            "İ",
            "ß",
            "<UNK>",
            "12",
            "नमस्ते",
            "_",
        ]
    )
).map("".join)


@pytest.fixture(scope="module", params=VARIANTS, ids=" ".join)
def option(request):
    return compose(request.param)["tokenizer"]


@pytest.fixture(scope="module")
def tokenizer(option):
    return fitted(option.build(Tokenizer), TRAIN)


def rebuild(tokenizer, encoding):
    """A decoder that is given only the ids and the residual strings."""
    roles = {
        role: dict(zip(dropped.positions.tolist(), dropped.strings.tolist(), strict=True))
        for role, dropped in encoding.dropped.items()
    }
    text = ""
    for i, token in enumerate(tokenizer.tokens[encoding.ids].tolist()):
        if case := roles.get("case", {}).get(i):
            rules = {b"U": token.decode().upper(), b"C": token.decode().capitalize()}
            token = rules[case].encode() if case in rules else case[1:]
        spelled = roles.get("gap", {}).get(i, b"") + roles.get("spelling", {}).get(i, token)
        text += spelled.decode("latin-1")
    return text.encode("latin-1").decode()


@given(text=texts)
def test_tokens_and_residual_rebuild_the_text(tokenizer, text):
    assert rebuild(tokenizer, tokenizer.analyse(Block.of(text + "\n"))) == text + "\n"


@given(text=texts)
def test_only_a_newline_is_eos(tokenizer, text):
    assert tokenizer.encode(text + " <eos> </s>").count(tokenizer.eos) == text.count("\n")


def test_a_restored_tokenizer_is_the_same(option, tokenizer):
    restored = option.build(Tokenizer)
    restored.restore(tokenizer.state())
    assert restored.encode(AWKWARD + "unseen ж") == tokenizer.encode(AWKWARD + "unseen ж")


def test_bytes_are_counted_from_the_text(tokenizer):
    for text in "é🐕\n", "é🐕":
        part = held_out(tokenizer, TRAIN, text)
        assert part.scored_with(np.ones(len(part.tokens))).bytes == 7


@given(text=texts)
def test_the_export_gives_the_same_ids(tokenizer, text):
    exported = tokenizers.Tokenizer.from_str(json.dumps(tokenizer.huggingface()))
    exported = exported.compile() if hasattr(exported, "compile") else exported  # since 1.0
    text = TRAIN[:200] + text
    assert exported.encode(text).ids == tokenizer.encode(text)


def test_cutting_one_long_line_into_blocks_changes_nothing(tokenizer, monkeypatch):
    if getattr(tokenizer, "across_spaces", False):
        pytest.skip("a merge across spaces cannot span two blocks")
    monkeypatch.setattr(text_module, "LONG_LINE_BYTES", 20)
    line = TRAIN.replace("\n", " ") + "\n"
    parts = [tokenizer.analyse(block) for block in Text(line.encode()).blocks(100)]
    whole = tokenizer.analyse(Block.of(line))
    assert len(parts) > 20 and np.concatenate([p.ids for p in parts]).tolist() == whole.ids.tolist()
    if "gap" in whole.dropped:
        contexts = np.concatenate([part.dropped["gap"].contexts for part in parts])
        assert contexts.tolist() == whole.dropped["gap"].contexts.tolist()


@given(text=texts)
def test_the_splitters_agree_with_their_patterns(text):
    splitters = [(Word(split).pieces, pattern) for split, pattern in word.PATTERNS.items()]
    for split, pattern in [*splitters, (bpe.WORDS, bpe.WORD_PATTERN)]:
        assert [p.decode() for p in split(Block.of(text)).tolist()] == regex.findall(pattern, text)


def test_word_vocabulary():
    text = "b b b a a c <unk> <unk>\n"
    assert fitted(Word(), text).tokens.tolist() == [b"\n", b"<unk>", b"b", b"a"]
    assert fitted(Word(vocab_size=3), text).encode("b a <unk>\n") == [2, 1, 1, 0]
    assert fitted(Word(min_count=1), text).vocab_size == 5
    assert fitted(Word(lowercase=True), "Да да\n").encode("ДА") == [2]
    assert fitted(Word(), text).decode([2, 3, 0, 1]) == "b a\n<unk>"


def test_a_ceiling_is_not_a_target():
    assert fitted(Char(5000), "abc").vocab_size == 5
    assert fitted(BPE(5000), "abc").vocab_size == 256
    for name in "char", "word", "bpe":
        with pytest.raises(UserError, match="vocab_size=2 is not valid"):
            compose([f"tokenizer={name}", "tokenizer.vocab_size=2"])


@pytest.mark.parametrize("source", [BPE(400), Word(lowercase=True)], ids=["exact", "lossy"])
def test_pretrained_keeps_its_ids_and_pays_for_what_it_drops(tmp_path, source):
    (tmp_path / "tokenizer.json").write_text(json.dumps(fitted(source, TRAIN).huggingface()))
    tokenizer, text = fitted(Pretrained(str(tmp_path)), TRAIN), prose(20, seed=1) + "Zebra  Q \n\n"
    assert tokenizer.encode(text) == source.encode(text)
    bits, encoding = (
        held_out(tokenizer, TRAIN, text).residual_bits.sum(),
        tokenizer.analyse(Block.of(text)),
    )
    if isinstance(source, BPE):
        assert bits < 0.5 and tokenizer.decode(encoding.ids) == text
    else:
        edits = encoding.dropped["edit"].strings.tolist()
        decoded = [
            p for line in tokenizer.decode(encoding.ids).splitlines() if line for p in pieces(line)
        ]
        rebuilt = [edit[1:].decode() if edit else p for edit, p in zip(edits, decoded, strict=True)]
        assert bits > 50 and "".join(rebuilt) == text.replace("\n", "")
