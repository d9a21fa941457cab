"""Training steps on fake CUDA tensors, which have shapes and devices but no values.

Reading one on the host raises, and so does an operator whose output's shape depends on values.
"""

import heapq
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lmresearch.config.compose import compose
from lmresearch.models.estimator import estimator_of

GPU = torch.device("cuda:0")
NO_KERNEL = "empty", "new_empty", "_unsafe_view", "promote_types"  # beside the views


class Recorder(TorchDispatchMode):
    """Lists each operator that launches a kernel or a copy, with its tensors' shapes."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        name = operator.__name__.partition(".")[0]
        given, made = (
            [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)] for tree in (args, result)
        )
        if operator.namespace == "aten" and any(x.is_cuda for x in given + made):
            assert all(x.is_cuda for x in made), f"{name} makes the host wait"
            if not (operator.is_view or name.startswith(NO_KERNEL)):
                self.calls.append((name, [tuple(x.shape) for x in given]))
        return result


@torch.no_grad()
def backward(loss):
    """Autograd's engine asks the driver for streams, so this runs the graph's nodes itself."""
    grads, order = {loss.grad_fn: {0: torch.ones_like(loss)}}, [(0, 0, loss.grad_fn)]
    leaves = {}
    while order:
        node = heapq.heappop(order)[2]  # the latest, so all its users have run
        own = grads.pop(node)
        inputs = [own.get(i) for i in range(len(node._input_metadata))]
        outputs = getattr(node, "apply", node)(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        for grad, (earlier, slot) in zip(outputs, node.next_functions, strict=False):
            if grad is None or earlier is None:
                continue
            wanted = earlier._input_metadata[slot]
            grad = grad.sum_to_size(wanted.shape).to(wanted.dtype)
            is_leaf = hasattr(earlier, "variable")
            if not is_leaf and earlier not in grads:
                heapq.heappush(order, (-earlier._sequence_nr(), id(earlier), earlier))
            slots = (leaves if is_leaf else grads).setdefault(earlier, {})
            slots[slot] = slots[slot] + grad if slot in slots else grad
    for node, slots in leaves.items():
        weight, grad = node.variable, slots[0].contiguous()
        weight.grad = grad if weight.grad is None else weight.grad.add_(grad)


def flash_attention(q, k, v, is_causal):
    """What an H100 would choose, which torch cannot ask here."""
    q, k, v = (x.to(torch.bfloat16) for x in (q, k, v))
    return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, is_causal=is_causal)[0]


def cudnn_layer(gates, x, state, weights, *_):
    """Stands in for cuDNN, which needs a driver: the same shapes, and every input is used."""
    parts = state if isinstance(state, list) else [state]
    mixed = F.linear(x, *weights[::2]) + F.linear(sum(parts), *weights[1::2])
    output = mixed.unflatten(2, (gates, -1)).sum(2)
    return output, *(output[-1:] for _ in parts)


@contextmanager
def fake_gpu():
    replacements = {
        "lmresearch.training.trainer.choose_device": lambda name: GPU,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
        "torch.cuda.is_bf16_supported": lambda: True,
        "torch.cuda.get_device_capability": lambda *_: (9, 0),
        "torch.Tensor.pin_memory": lambda tensor: tensor,
        "torch.Tensor.backward": backward,
        "torch.nn.RNNBase.flatten_parameters": lambda cell: None,
        "torch.lstm": partial(cudnn_layer, 4),
        "torch.gru": partial(cudnn_layer, 3),
        "torch.rnn_tanh": partial(cudnn_layer, 1),
        "torch.nn.Module.to": lambda module, device: module,
    }
    with ExitStack() as stack:
        for target, replacement in replacements.items():
            stack.enter_context(patch(target, replacement))
        stack.enter_context(patch.object(F, "scaled_dot_product_attention", flash_attention))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield


def operators_of_steps(*overrides, vocab_size=5000, steps=3):
    """For each of the first steps of this job, its operators."""
    estimator = estimator_of(compose(overrides))
    tokenizer = SimpleNamespace(vocab_size=vocab_size, eos=0)
    estimator.resolve_from_data(tokenizer, train_bytes=1_000_000)
    tokens = np.random.default_rng(0).zipf(1.3, 500_000) % vocab_size
    with fake_gpu():
        with GPU:
            trainer = estimator.trainer(tokenizer, tokens)
        trainer.network.head.start_training(np.bincount(tokens, minlength=vocab_size))
        found = []
        for step in range(steps):
            with Recorder() as recorder:
                trainer._step(trainer.batches[step])
            found.append(recorder.calls)
    return found
