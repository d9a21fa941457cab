"""Mamba-2 and Gated DeltaNet: beside transformers' layers, by context, and beside attention."""

import argparse
import time
from functools import partial
from statistics import median

import numpy as np
import torch
from harness import header, row, train

from lmresearch.config.compose import compose
from lmresearch.models.neural import Body, GatedDeltaNet, Mamba2, Network, NeuralModel
from lmresearch.support.machine import keep_freed_memory

# Width, heads, state size, expansion, rows, positions. The first is the default model's.
SHAPES = (128, 4, 32, 1, 16, 128), (256, 8, 64, 2, 4, 512), (768, 12, 64, 1, 2, 1024)
CONTEXTS = 128, 512, 2048, 8192
MODELS = "transformer", "mamba2", "deltanet"
REPEATS, STEPS = 9, 50


def seconds(*functions) -> list[float]:
    """Each one's median. They take turns, so that a slow spell of the machine slows all."""
    taken = [[] for _ in functions]
    for _ in range(REPEATS + 1):
        for function, times in zip(functions, taken, strict=True):
            began = time.perf_counter()
            function()
            times.append(time.perf_counter() - began)
    return [median(times[1:]) for times in taken]


def forward_and_backward(layer, *inputs) -> None:
    output = layer(*inputs)
    output = output[0] if isinstance(output, tuple) else output
    output.backward(torch.ones_like(output))
    layer.zero_grad()


def layers(options) -> None:
    import transformers
    from transformers.models.mamba2 import modeling_mamba2 as mamba2
    from transformers.models.qwen3_next import modeling_qwen3_next as qwen

    transformers.logging.set_verbosity_error()
    header("Layer", "Shape", "transformers, ms", "Ours", "Ratio", "At its best chunk size")
    for *sizes, rows, time_steps in SHAPES:
        width, heads, state_size, expand = sizes
        x, values = (
            torch.randn(rows, time_steps, width, requires_grad=True),
            expand * width // heads,
        )
        shape = {"hidden_size": width, "num_heads": heads, "head_dim": values, "expand": expand}
        shape |= {"state_size": state_size, "n_groups": 1}
        chunks = {}, *({"chunk_size": size} for size in (32, 64, 128))
        mambas = [mamba2.Mamba2Mixer(mamba2.Mamba2Config(**shape, **c), 0) for c in chunks]
        config = qwen.Qwen3NextConfig(
            hidden_size=width,
            linear_num_key_heads=heads,
            linear_num_value_heads=heads,
            linear_key_head_dim=state_size,
            linear_value_head_dim=values,
        )
        for kind, peers in (
            (Mamba2, mambas),
            (GatedDeltaNet, [qwen.Qwen3NextGatedDeltaNet(config, 0)]),
        ):
            ours, *theirs = seconds(
                partial(forward_and_backward, kind(*sizes), x, ()),
                *(partial(forward_and_backward, peer, x) for peer in peers),
            )
            best = f"{min(theirs) / ours:.2f}x" if len(peers) > 1 else ""
            times = f"{1000 * theirs[0]:.1f}", f"{1000 * ours:.1f}", f"{theirs[0] / ours:.2f}x"
            row(kind.__name__, f"{tuple(sizes)}, {rows} x {time_steps}", *times, best)


def contexts(options) -> None:
    header("Microseconds a token", *(f"{context:,}" for context in CONTEXTS))
    tokens = torch.randint(100, (max(CONTEXTS),))
    for name in MODELS:
        config = compose([f"model={name}", f"model.context={2 * len(tokens)}"])["model"]
        body = config.build(Body, vocab_size=100, eos=0)
        passes = (partial(forward_and_backward, body, tokens.view(-1, n), ()) for n in CONTEXTS)
        row(f"{name}, training", *(f"{1e6 * s / len(tokens):.0f}" for s in seconds(*passes)))

        model = NeuralModel(Network(body).eval())
        states = [model.step(tokens[None, :context].numpy())[1] for context in CONTEXTS]
        steps = seconds(*(partial(generate, model, state) for state in states))
        row(f"{name}, generating", *(f"{1e6 * s / STEPS:,.0f}" for s in steps))


def generate(model: NeuralModel, state) -> None:
    for _ in range(STEPS):
        _, state = model.step(np.ones((1, 1), np.int64), state)


def quality(options) -> None:
    header("Text", *(f"{name}, test bits per byte" for name in MODELS))
    for text in options.texts:
        job = *text.split(), f"trainer.max_seconds={options.seconds}"
        scores = [train(*job, f"model={name}").result["test"]["bits_per_byte"] for name in MODELS]
        row(text, f"{scores[0]:.4f}", *(f"{s:.4f} ({s / scores[0] - 1:+.1%})" for s in scores[1:]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (layers, contexts, quality)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--texts", nargs="+", default=["data=wikitext2 tokenizer=bpe"])
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    keep_freed_memory()  # as the command line does; it helps the peer's layers most
    for name in options.parts or parts:
        parts[name](options)
