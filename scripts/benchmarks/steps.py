"""Each default body's training step, as a share of this machine's matrix-product peak."""

import time
from pathlib import Path

import torch
from harness import header, row

from lmresearch.config.compose import compose
from lmresearch.pipeline.train import prepare
from lmresearch.support.machine import keep_freed_memory
from lmresearch.training import Embedding


def seconds(work, repeats: int = 15) -> float:
    """The median."""
    times = []
    for i in range(repeats):
        began = time.perf_counter()
        work(i)
        times.append(time.perf_counter() - began)
    return sorted(times)[repeats // 2]


if __name__ == "__main__":
    keep_freed_memory()
    header("Body", "Tokens", "Step", "Tokens/s", "GFLOP/s", "Share of the peak")
    for data, tokenizer in ("shakespeare", "char"), ("ptb", "word"):
        for model in "ffnn", "dan", "rnn", "gru", "lstm", "transformer":
            job = f"data={data}", f"tokenizer={tokenizer}", f"model={model}", "trainer.device=cpu"
            prepared = prepare(compose(job))
            trainer = prepared.estimator.trainer(
                prepared.tokenized.tokenizer, prepared.tokenized.train
            )
            trainer.start(Path("no checkpoint"), Embedding())
            square = torch.randn(
                2048, 2048, dtype=torch.bfloat16 if trainer.use_bf16 else torch.float32
            )
            peak = 2 * 2048**3 / seconds(lambda _, x=square: x @ x)
            step = seconds(lambda i, t=trainer: t._step(t.batches[i]))
            # Each weight of a matrix takes part in three products a token. Muon's own are left out.
            network, tokens = trainer.network, trainer.batches[0].targets
            head, tables = network.head, {network.body.embedding.weight, network.head.weight}
            weights = sum(p.numel() for p in {*network.parameters()} - tables if p.ndim == 2)
            flops = 6 * (weights + head.words_per_step * head.weight.shape[1]) * tokens / step
            row(
                model,
                tokenizer,
                f"{step * 1e3:.1f} ms",
                f"{tokens / step:,.0f}",
                f"{flops / 1e9:.0f}",
                f"{flops / peak:.0%}",
            )
