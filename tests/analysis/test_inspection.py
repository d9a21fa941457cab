from collections import Counter

import numpy as np
import pytest
from helpers import cli, records

import lmresearch
from lmresearch.analysis import counts, merges, neighbours, vocabulary


def training_lines(run):
    ids = run.tokenizer.encode(bytes(run.corpus_text("train").data).decode())
    return [["<eos>", *line.split(), "<eos>"] for line in run.tokenizer.decode(ids).splitlines()]


@pytest.mark.parametrize("context", ["", "The", "The cat sees a", "a a", "x\nThe cat"])
def test_counts_are_the_training_texts_and_probabilities_the_models(run_of, context):
    run = run_of("word")
    lines, levels = training_lines(run), counts(run, context, top=3)
    for level in levels:
        history, n = level["history"], level["order"] - 1
        after = Counter(
            line[i]
            for line in lines
            for i in range(max(n, 1), len(line))
            if line[i - n : i] == history
        )
        assert (level["count"], level["continuations"]) == (after.total(), len(after))
        assert level["is_stored"] == bool(after)
        assert all(row["count"] == after[row["token"]] for row in level["next"])
    likeliest = np.sort(run.next_token_probabilities(context))[::-1][:3]
    assert [row["probability"] for row in levels[0]["next"]] == pytest.approx(likeliest)


def test_the_back_off_weights_multiply_up_to_the_probability(run_of):
    *above, unigram = counts(run_of("word"), "The cat", next_token="The")
    assert not any(level["next"][0]["is_stored"] for level in above)
    product = unigram["next"][0]["probability"] * np.prod([level["backoff"] for level in above])
    assert above[0]["next"][0]["probability"] == pytest.approx(product)


def test_add_one_is_the_textbooks(train, tmp_path):
    (tmp_path / "ab.txt").write_text("a b\n")
    tiny = f"data.path={tmp_path / 'ab.txt'}", "data.split=none", "tokenizer.min_count=1"
    run = train(*tiny, "smoothing=add_one", "model.order=2")
    assert counts(run, "a", "b")[0]["next"][0]["probability"] == pytest.approx(0.4)
    (tmp_path / "ab.txt").unlink()
    done = cli("inspect", run.folder, "counts", "a")
    assert "0.4000" in done.out and "need the corpus" in done.err


def test_merges_lead_from_bytes_to_the_texts_tokens(run_of):
    run, text = run_of("bpe"), "The cat sees a dog"
    steps, every = merges(run, text), merges(run)
    assert steps[0]["pieces"] == [*text] and len(every) == 280 - 256
    assert steps[-1]["pieces"] == [row["token"] for row in vocabulary(run, text)]
    assert [step["rank"] for step in steps] == sorted({step["rank"] for step in steps})
    for step in steps[1:]:
        assert step["left"] + step["right"] == step["token"] == every[step["rank"] - 1]["token"]
        assert "".join(step["pieces"]) == text


def test_the_vocabulary_has_each_tokens_count(run_of):
    run = run_of("word")
    listed = records(cli("inspect", run.folder, "vocabulary", "--json"))
    expected = Counter(*line[1:] for line in training_lines(run))
    assert {row["token"]: row["count"] for row in listed} == expected


def test_neighbours_are_by_cosine_also_in_a_mixture(run_of, tmp_path):
    run = run_of("word-lstm")
    vectors = run.model.network.body.embedding.weight.detach().numpy()
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = np.sort(unit @ unit[run.tokenizer.encode("cat")[0]])[::-1]
    found = neighbours(run, "cat", top=3)
    assert [row["similarity"] for row in found] == pytest.approx(cosines[1:4], abs=1e-5)
    mixture = lmresearch.mix([run_of("word"), run], tmp_path)
    assert neighbours(mixture, "cat", top=3) == found
    assert counts(mixture, "The") == counts(run_of("word"), "The")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("word", ["merges"], "tokenizer=bpe"),
        ("word", ["neighbours", "cat"], "has no embeddings"),
        ("word", ["counts", "The", "--next", "a b"], "one token"),
        ("word-lstm", ["counts"], "has no n-grams"),
        ("word-lstm", ["neighbours"], "Name a word"),
        ("word-lstm", ["neighbours", "zebra"], "not in the vocabulary"),
    ],
)
def test_what_a_run_lacks_is_named(run_of, name, arguments, message):
    done = cli("inspect", run_of(name).folder, *arguments)
    assert done.status == 1 and message in done.err


def test_tokens_cannot_drive_the_terminal(run_of):
    for what in "vocabulary", "merges", "counts":
        done = cli("inspect", run_of("bpe").folder, what, "a\x1b[2J é")
        assert done.status == 0 and "\x1b" not in done.out


@pytest.mark.parametrize(("typed", "token"), [("<eos>", "<eos>"), ("␣a", " a"), ("a", "a")])
def test_next_takes_a_token_as_it_is_printed(run_of, typed, token):
    assert counts(run_of("bpe"), "The", typed)[0]["next"][0]["token"] == token
