"""Quick checks of a network: that it cannot see what it predicts, and that it uses its weights."""

import copy

import torch

from lmresearch.models.neural.body import Body
from lmresearch.models.neural.head import Head
from lmresearch.models.neural.torch_state import seeded
from lmresearch.support.errors import UserError

TOLERANCE = 1e-4


def _two_rows(body: Body, time: int) -> torch.Tensor:
    ids = torch.arange(1, 2 * time + 1, device=body.embedding.weight.device)
    return ids.view(2, time) % body.vocab_size


def _hidden(body: Body, tokens: torch.Tensor) -> torch.Tensor:
    with seeded(0, tokens.device):  # the same dropout each time
        return body.forward(tokens, body.initial_state(len(tokens)))[0]


@torch.no_grad()
def sees_future(body: Body, time: int) -> bool:
    """Change the later tokens of one row, and another row: the earlier outputs must not move."""
    tokens = _two_rows(body, time := min(time, body.checked_tokens))
    before = _hidden(body, tokens)[0]
    for t in {1, time // 2 | 1, max(1, time - 1)}:
        changed = (tokens + 1) % body.vocab_size
        changed[0, :t] = tokens[0, :t]
        if (_hidden(body, changed)[0, :t] - before[:t]).abs().max() > TOLERANCE:
            return True
    return False


def require_causal(body: Body, time: int) -> None:
    body = copy.deepcopy(body)
    if any(sees_future(body.train(training), time) for training in (False, True)):
        raise UserError(
            f"{type(body).__name__} sees the future: its output at a position changed with later "
            "tokens or with another row. Check its masks and its padding, and that it normalises "
            "over features alone."
        )


@torch.no_grad()
def require_rows_apart(head: Head, width: int) -> None:
    """The rows that a head is given are positions, so its logits for one must not read another."""
    head, device = copy.deepcopy(head), head.bias.device

    def logits(hidden: torch.Tensor) -> torch.Tensor:
        with seeded(0, device):
            return head.logits(hidden)

    with seeded(0, device):
        hidden, changed = torch.randn(2, 8, width, device=device)
    changed[3] = hidden[3]
    for training in False, True:
        head.train(training)
        if (logits(hidden)[3] - logits(changed)[3]).abs().max() > TOLERANCE:
            raise UserError(
                f"{type(head).__name__} sees the future: its logits for one row changed with the "
                "other rows, which hold later positions. Let it work on features alone."
            )


def parameter_problems(body: Body, time: int) -> list[str]:
    """A sentence on the parameters that the output does not depend on, and one on broken tying."""
    body, name = copy.deepcopy(body).train(), type(body).__name__
    if (total := _hidden(body, _two_rows(body, time)).sum()).requires_grad:
        total.backward()
    unused = [key for key, p in body.named_parameters() if p.requires_grad and p.grad is None]
    problems = [f"{name}'s output does not depend on {', '.join(unused)}."] if unused else []
    if body.tied and "embedding.weight" in unused:
        tables = (key for key, p in body.named_parameters() if p.shape[:1] == (body.vocab_size,))
        own = ", ".join(key for key in tables if key not in unused) or "its input"
        problems.append(f"The head is not tied to {own}. Read tokens with self.embed(tokens).")
    return problems
