from functools import partial

import pytest
import torch
from helpers import NEURAL, TINY, cli, curves, encoded, options, prose
from tiny_models import plain_bits, save_model

import lmresearch
from lmresearch import UserError
from lmresearch.models.contract import check_contract
from lmresearch.models.neural import NeuralModel
from lmresearch.models.neural.torch_state import tf32
from lmresearch.training import Trainer, device

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = *TINY, "trainer.device=cuda", "trainer.max_steps=40"


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "fp32"), ((9, 0), "bf16")])
def test_bf16_is_chosen_only_where_it_is_native(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: precision == "bf16")
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    assert {device.choose_precision("auto", torch.device(d)) for d in ("cpu", "cuda")} == {
        precision
    }


def test_running_out_of_memory_names_the_settings(train, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. " * 50)

    monkeypatch.setattr(Trainer, "_step", full)
    with pytest.raises(UserError, match=r"trainer\.micro_batches"):
        train("model=rnn", *TINY)


@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "auto"])
@pytest.mark.parametrize("name", NEURAL)
@pytest.mark.parametrize("head", ["head=exact", "head.samples=3"])
def test_cuda_learns_and_scores_as_the_cpu_does(train, name, precision, head):
    run = train(f"model={name}", head, *CUDA, f"trainer.precision={precision}")
    assert run.result["test"]["perplexity"] < run.result["vocab_size"]
    assert run.result["environment"]["device_name"] == torch.cuda.get_device_name()
    run.model = NeuralModel(run.model.network.cpu())
    assert run.evaluate()["perplexity"] == pytest.approx(run.result["test"]["perplexity"], rel=1e-4)


@needs_gpu
@pytest.mark.parametrize("name", options("optimizer"))
def test_cuda_checkpoints_move_to_the_cpu_and_back(train, name):
    run = train(
        "model=lstm", f"optimizer={name}", "head.samples=3", *CUDA, "trainer.tokens_on_device=true"
    )
    for place, steps in ("cpu", 50), ("cuda:0", 60):
        run = lmresearch.resume(
            run.folder, [f"trainer.device={place}", f"trainer.max_steps={steps}"]
        )
        assert run.result["steps"] == steps


@needs_gpu
@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_cuda_caches_and_dynamic_evaluation_keep_the_contract(train, tmp_path, name):
    run = lmresearch.mix(train(f"model={name}", *CUDA), tmp_path, dynamic=True)
    tokens = encoded(run.tokenizer, prose(10, seed=1))
    assert max(distance for _, distance in check_contract(run.model, tokens)) < 1e-3


@needs_gpu
def test_cuda_compiled_weights_load_without_compiling(train):
    run = train("model=transformer", *CUDA, "trainer.compile=true")
    assert run.evaluate()["perplexity"] == pytest.approx(run.result["test"]["perplexity"], rel=1e-4)
    run.model.network.cpu()
    assert run.evaluate()["perplexity"] == pytest.approx(run.result["test"]["perplexity"], rel=1e-4)


def test_a_compiled_checkpoint_resumes_without_compiling(train, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    run = train("model=ffnn", *TINY, "trainer.max_steps=2", "trainer.compile=true")
    assert lmresearch.resume(
        run.folder, ["trainer.compile=false", "trainer.max_steps=4"]
    ).evaluate()


def test_tf32_is_set_and_restored_whichever_flag_the_caller_used():
    matmul, cuda = torch.backends.cuda.matmul, torch.device("cuda")
    with tf32(cuda, False):  # which undoes what this test sets
        matmul.fp32_precision = "tf32"
        for allowed in False, True:
            with tf32(cuda, allowed):
                assert matmul.allow_tf32 == torch.backends.cudnn.allow_tf32 == allowed
            assert matmul.fp32_precision == "tf32"


@needs_gpu
def test_cuda_scores_and_fine_tunes_a_pretrained_model(train, tmp_path):
    model, tokenizer = save_model(tmp_path / "tiny")
    parent = train("model=pretrained", f"model.name={tmp_path / 'tiny'}")
    expected = plain_bits(model, [0, *tokenizer.encode("The cat\n")])
    assert parent.score("The cat")[0]["token_bits"] == pytest.approx(expected, abs=1e-3)
    child = train(f"init_from={parent.folder}", *CUDA[1:], "optimizer.lr=0.01")
    assert child.result["test"]["bits"] < parent.result["test"]["bits"]


def test_a_run_says_its_device_and_a_command_takes_one(job):
    done = cli("train", *job, "model=rnn", *TINY, "trainer.max_steps=2")
    assert "Device: CPU" in done.err and "since it was asked for" in done.err
    assert "model=ngram does not use a GPU" in cli("train", *job).err
    run = done.out.splitlines()[0]
    assert cli("evaluate", run, "--device", "cpu").status == 0
    assert "no device cuda:99" in cli("sample", run, "--device", "cuda:99").err
    assert "not a device" in cli("leaderboard", run, "--device", "gpu").err


def test_a_slow_start_does_not_use_up_the_warm_up(train, monkeypatch):
    def slow_at_first(trainer, *arguments, step=Trainer._step):
        trainer.progress.seconds += 0.1 if trainer.progress.step else 50
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_step", slow_at_first)
    budget = "trainer.max_seconds=60", "trainer.warm_up=0.3", "trainer.log_every_steps=1"
    run = train("model=rnn", *TINY, *budget, "trainer.patience=null")
    rates = [rate for _, rate in curves(run.folder)["train/lr"]]
    assert rates[:4] == sorted(rates[:4]) and rates[3] < max(rates) / 2
