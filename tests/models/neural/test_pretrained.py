"""`model=pretrained`, against plain loops over the transformers library."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import AWKWARD, cli, encoded, prose, records, rows
from tiny_models import CODE, plain_bits, save_model

import lmresearch
from lmresearch import UserError
from lmresearch.corpus import Block
from lmresearch.models.contract import check_contract

LINES = ["The cat sees a dog.", "    return é🐕 </s>", ""]
KINDS = {
    "gpt2": {},
    "llama": {"spare_ids": 6, "num_key_value_heads": 1, "shard": "20KB"},
    "gpt_neox": {},
    "opt": {"word_embed_proj_dim": 8, "ffn_dim": 32},
    "phi": {},  # its output layer has a bias
    "gemma2": {"final_logit_softcapping": 0.7, "head_dim": 8, "num_key_value_heads": 2},
    "granite": {"logits_scaling": 3.0},
    "mamba2": {"num_heads": 4, "head_dim": 8, "n_groups": 1, "state_size": 4, "chunk_size": 8},
}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my model, v=2"


@pytest.fixture
def pretrained(train, folder):
    return lambda *overrides: train("model=pretrained", f"model.name={folder}", *overrides)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_scores_a_line_as_the_library_does(pretrained, folder, kind):
    model, tokenizer = save_model(folder, kind, **KINDS[kind])
    run = pretrained()
    for line, scored in zip(LINES, run.score(LINES), strict=True):
        ids = [0, *tokenizer.encode(line, split_special_tokens=True), *tokenizer.encode("\n")]
        assert scored["token_bits"] == pytest.approx(plain_bits(model, ids), abs=1e-3)
    assert run.result["vocab_size"] == model.config.vocab_size
    assert run.result["parameters"] == model.num_parameters()
    tokens = encoded(run.tokenizer, prose(4, seed=1))[:20]
    assert max(distance for _, distance in check_contract(run.model, tokens)) < 1e-3


@pytest.mark.parametrize("tokens", ["bytes", "pieces"])
def test_a_file_is_tokenized_whole(pretrained, folder, tmp_path, tokens):
    model, tokenizer = save_model(folder, tokens=tokens, max_position_embeddings=1024)
    (tmp_path / "code.py").write_text(text := CODE[: CODE.index("\n\ndef cat_3")])
    run, ids = pretrained(), tokenizer.encode(text)
    by_line = [*tokenizer.encode(line) for line in text.splitlines(keepends=True)]
    assert run.tokenizer.encode(text) == ids != by_line
    found = run.evaluate(tmp_path / "code.py")
    assert (found["tokens"], found["bytes"]) == (len(ids), len(text))
    assert found["bits"] == pytest.approx(sum(plain_bits(model, [0, *ids])), rel=1e-4)
    assert run.sample(text[:30], 20, seed=0).startswith(text[:30])
    assert [s["text"] for s in run.score(text)] == text.splitlines()


def test_windows_follow_the_context_and_the_stride(pretrained, folder):
    model, _ = save_model(folder, "gpt2")
    run = pretrained("model.context=12", "model.stride=4")
    ids = [0, *run.tokenizer.encode(prose(30))]
    assert run.tokenizer.eos in ids[4::4]  # a window that starts there starts no text
    expected = plain_bits(model, ids[:13])
    for start in range(4, len(ids) - 9, 4):
        expected += plain_bits(model, ids[start : start + 13])[8:]
    assert -run.model.log2_probabilities(np.array(ids[1:])) == pytest.approx(expected, abs=1e-3)
    assert run.result["protocol"]["context_tokens"] == 12


def test_lines_can_be_texts_of_their_own(pretrained, folder):
    save_model(folder)
    run = pretrained("data.context=line")
    ids = encoded(run.tokenizer, CODE[:200])
    assert (ids == run.tokenizer.eos).sum() == CODE[:200].count("\n")
    assert run.evaluate()["bits"] == pytest.approx(run.result["test"]["bits"])
    assert max(distance for _, distance in check_contract(run.model, ids[:30])) < 1e-3


def test_a_tokenizer_without_newlines_ends_lines_with_its_marker(pretrained, folder):
    save_model(folder, tokens="words")
    run = pretrained()
    assert run.tokenizer.eos == 1 == run.tokenizer.encode("cat\n")[-1]
    assert run.result["test"]["residual_bits"] > 0  # for the capitals and the spaces


def test_nothing_is_dropped_for_free(pretrained, folder):
    save_model(folder, tokens="pieces")
    run = pretrained()
    known, lost = (run.tokenizer.analyse(Block.of(f"{AWKWARD}a{c}\n")) for c in ("", "☃"))
    assert known.ids.tolist() == lost.ids.tolist()
    assert run.residual.bits(lost).sum() > run.residual.bits(known).sum() + 16


def test_the_board_flags_it_and_names_the_parent_of_its_child(pretrained, train, folder, job):
    save_model(folder, "gpt2")
    train()
    parent = pretrained()
    child = train(f"init_from={parent.folder}", "trainer.max_steps=15", "optimizer.lr=0.01")
    assert child.result["test"]["bits"] < 0.9 * parent.result["test"]["bits"]
    assert child.result["protocol"] == parent.result["protocol"]
    board = {row["model"]: row for row in rows(parent.folder.parent)}
    assert [("text" in board[m]["flags"]) for m in ("ngram", "pretrained", "finetuned")] == [
        0,
        1,
        1,
    ]
    assert board["finetuned"]["parent"]["run"] == parent.folder.name

    shutil.rmtree(folder)
    shutil.rmtree(parent.folder)
    again = lmresearch.load(child.folder)
    assert again.evaluate()["bits"] == pytest.approx(child.result["test"]["bits"])
    assert lmresearch.resume(child.folder, ["trainer.max_steps=17"]).result["steps"] == 17


@pytest.mark.parametrize("kind", ["llama", "phi", "gemma2", "mamba2"])
def test_a_child_starts_from_exactly_its_parents_weights(pretrained, train, folder, kind):
    save_model(folder, kind, **KINDS[kind])
    parent = pretrained("model.context=16")
    child = train(f"init_from={parent.folder}", "trainer.max_steps=1", "optimizer.lr=1e-12")
    assert child.result["test"]["bits"] == pytest.approx(parent.result["test"]["bits"], rel=1e-5)


@pytest.mark.parametrize("kind", ["llama", "opt"])
def test_the_dropout_is_the_childs_and_a_grandchild_trains_alike(pretrained, train, folder, kind):
    save_model(folder, kind, **KINDS[kind])
    child, ids = pretrained(), torch.arange(8)[None]
    for rate in 0, 0.5:
        child = train(f"init_from={child.folder}", "trainer.max_steps=1", f"model.dropout={rate}")
        network = child.model.network.train()
        assert torch.equal(network(ids)[0], network(ids)[0]) == (rate == 0)
        assert child.job["optimizer"].name == "adamw"


def test_it_mixes_with_an_ngram_of_its_tokens(pretrained, train, folder, tmp_path):
    save_model(folder)
    general = pretrained()
    counted = train("tokenizer=stored", f"tokenizer.run={general.folder}")
    mixed = lmresearch.mix([counted, general], tmp_path / "mixed")
    assert mixed.evaluate()["bits"] == pytest.approx(mixed.result["test"]["bits"], rel=1e-5)
    adaptive = lmresearch.mix([counted, general], tmp_path / "mixed", dynamic=True)
    assert any("dynamic" in name for name in adaptive.result["gate_weights"])
    assert records(cli("score", counted.folder, "--json", stdin=CODE[:60]))[1]["tokens"] > 1


def test_changed_weights_are_noticed(pretrained, folder):
    model, _ = save_model(folder)
    first = pretrained()
    assert pretrained().folder == first.folder
    with torch.no_grad():
        model.lm_head.weight[5, 5] += 1
    model.save_pretrained(folder)
    with pytest.raises(UserError, match="have changed since"):
        lmresearch.load(first.folder).sample()
    folder.rename(folder.with_name("moved"))
    with pytest.raises(UserError, match="does not exist"):
        lmresearch.load(first.folder).sample()
    folder.symlink_to("moved")
    second = pretrained()
    assert second.result["pretrained"] != first.result["pretrained"]
    save_model(folder, spare_ids=6)
    assert pretrained().result["vocab_size"] == first.result["vocab_size"] + 6


def test_no_pickle_and_no_code_of_the_models_is_loaded(pretrained, folder, tmp_path):
    model, _ = save_model(folder)
    (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "theirs.C", "AutoModelForCausalLM": "theirs.M"}
    kernel = dict.fromkeys(["attn_implementation", "_attn_implementation_internal"], "no/kernel")
    edit_config(folder, auto_map=classes, **kernel)
    assert pretrained().model.body.model.config._attn_implementation == "sdpa"

    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="pickle"):
        pretrained()
    index = {"weight_map": {"lm_head.weight": "pytorch_model.bin"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(UserError, match="Cannot load the weights"):
        pretrained()

    edit_config(folder, model_type="theirs")
    with pytest.raises(UserError, match="own code is never loaded"):
        pretrained()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("kind", "changes", "overrides", "message"),
    [
        ("bert", {}, [], "sees the future"),
        ("llama", {"num_hidden_layers": 3}, [], "lack 9 of its weights"),
        ("llama", {"vocab_size": 300}, [], "ids that its model lacks"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, [], "quantized"),
        ("gpt2", {}, ["model.context=33"], "cannot exceed this model's 32"),
        ("gpt2", {}, ["model.stride=33"], "cannot exceed model.context"),
    ],
)
def test_a_model_that_would_give_wrong_numbers_is_refused(
    pretrained, folder, kind, changes, overrides, message
):
    save_model(folder, kind)
    edit_config(folder, **changes)
    with pytest.raises(UserError, match=message):
        pretrained(*overrides)


def test_a_name_is_needed_and_is_never_ignored(train):
    for overrides, message in [
        (["model=pretrained"], "needs a folder or a model"),
        (["model.name=gpt2"], "Add model=pretrained"),
        (["model=finetuned"], "needs init_from"),
    ]:
        with pytest.raises(UserError, match=message):
            train(*overrides)


def test_a_model_on_the_hub(train, tmp_path):
    transformers, name = pytest.importorskip("transformers"), "distilbert/distilgpt2"
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, local_files_only=True)
    except OSError:
        pytest.skip(f"needs {name} in the Hugging Face cache")
    run = train("model=pretrained", f"model.name={name}")
    assert len(run.result["pretrained"]["revision"]) == 40
    expected = plain_bits(model, [50256, 15496, 995, 198])
    assert run.score("Hello world")[0]["token_bits"] == pytest.approx(expected, abs=0.01)
