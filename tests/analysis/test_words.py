"""`score --words`, against the definition computed one word at a time."""

import math

import numpy as np
import pytest
from helpers import CASES, cli, records

import lmresearch
from lmresearch.corpus import Block
from lmresearch.models import LanguageModel
from lmresearch.tokenizers.alignment import aligned_ends

LINES = ["The cat sees a zebra, and runs!", "The  café\tfinds 你好 x", "", " dog", "a\u00a0b"]


def assert_rows_add_up(run, prompt=""):
    for record in run.score(LINES, prompt, words=True):
        assert [row["word"] for row in record["words"]] == [*record["text"].split(), "<eos>"]
        bits = [row["bits"] for row in record["words"]]
        assert min(bits) >= 0 and sum(bits) == pytest.approx(record["total_bits"], abs=1e-4)


@pytest.mark.parametrize("name", ["word", "char", "bpe", "phrases", "lstm", "mle"])
@pytest.mark.parametrize("prompt", ["", "The king ", "One line.\nThe ca"])
def test_a_lines_rows_add_up_to_its_bits(run_of, name, prompt):
    assert_rows_add_up(run_of(name), prompt)


@pytest.mark.parametrize("file", ["suffix.json", "words.json"])
def test_and_under_tokenizers_that_do_not_spell_their_text(train, file):
    pytest.importorskip("tokenizers")
    assert_rows_add_up(
        train("tokenizer=pretrained", f"tokenizer.name={CASES / 'pretrained' / file}")
    )


@pytest.mark.parametrize("name", ["char", "bpe", "lstm"])
def test_a_word_pays_for_the_boundary_after_it(run_of, name):
    run, words = run_of(name), LINES[0].split()
    is_boundary = [token[:1].isspace() for token in run.tokenizer.tokens.tolist()]

    def bits_up_to(text):
        (record,) = run.score([text], explain=True)
        own = sum(record["token_bits"][:-1]) + sum(record["token_residual_bits"][:-1])
        return own - math.log2(run.next_token_probabilities(text)[is_boundary].sum())

    expected = np.diff([0, *(bits_up_to(" ".join(words[: i + 1])) for i in range(len(words)))])
    found = run.score(LINES[:1], words=True)[0]["words"]
    assert [row["bits"] for row in found[:-1]] == pytest.approx(expected, abs=1e-4)


def test_a_word_token_keeps_its_own_bits(run_of):
    (record,) = run_of("word").score(["The cat sees a dog."], explain=True, words=True)
    *first, dog, stop, end = np.add(record["token_bits"], record["token_residual_bits"])
    assert [row["bits"] for row in record["words"]] == pytest.approx([*first, dog + stop, end])


def test_a_word_inside_a_longer_token_does_not_depend_on_what_follows(run_of):
    run, lines = run_of("phrases"), ["The cat sees a dog.", "The dog likes a fox."]
    assert run.score(lines, explain=True)[0]["pieces"][0].startswith("The ")
    first, second = (record["words"][0]["bits"] for record in run.score(lines, words=True))
    assert first == pytest.approx(second) and first < 0.5


def test_a_mixtures_distributions_are_those_of_its_steps(run_of, tmp_path):
    run = lmresearch.mix([run_of("bpe"), run_of("lstm")], tmp_path)
    ids = run.tokenizer.analyse(Block.of("The cat sees.\nThe dog\n")).ids
    for by_line in True, False:
        asked = run.model, ids, np.array([0, 2, 2, len(ids) - 1]), by_line
        fast, slow = (
            np.stack([*kind.distributions(*asked)]) for kind in (type(run.model), LanguageModel)
        )
        assert fast == pytest.approx(slow, abs=1e-6)
    assert_rows_add_up(run)


def test_a_token_that_does_not_match_takes_only_its_word():
    tokens = [b" the", b" e", b"cole", b" [UNK]", b" ,", b" ca", b"t", b"\n", b" a", b"\n"]
    text = "The École 猫, cat\nA\n".encode()
    ends = aligned_ends(tokens, [token == b" [UNK]" for token in tokens], text)
    pieces = [text[a:b].decode() for a, b in zip([0, *ends], ends, strict=False)]
    assert pieces == ["The", " École", "", " 猫", ",", " ca", "t", "\n", "A", "\n"]


def test_the_command_writes_a_table(run_of):
    command = "score", run_of("char").folder, "--words"
    table = [line.split("\t") for line in cli(*command, stdin="a \x1b\nc\n").out.splitlines()]
    assert [row[:3] for row in table[:3]] == [
        ["line", "position", "word"],
        ["1", "1", "a"],
        ["1", "2", "\\x1b"],
    ]
    assert table[-1][:3] == ["2", "2", "<eos>"]
    assert len(records(cli(*command, "--json", stdin="a b\n"))[0]["words"]) == 3
