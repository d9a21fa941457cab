"""A quick check that a body cannot see what it is asked to predict."""

import copy

import torch

from lmresearch.models.neural.body import Body
from lmresearch.support.errors import UserError

TOLERANCE = 1e-4


@torch.no_grad()
def require_causal(body: Body, time: int) -> None:
    """Change the later tokens of one row, and another row: the earlier outputs must not move."""
    body, device = copy.deepcopy(body), body.embedding.weight.device
    time = min(time, sum(body.windows)) if body.carries_state else sum(body.windows)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        tokens = torch.arange(1, 2 * time + 1, device=device).view(2, time) % body.vocab_size

        def hidden(tokens: torch.Tensor) -> torch.Tensor:
            torch.manual_seed(0)  # the same dropout each time
            return body.forward(tokens, body.initial_state(2))[0][0]

        for training in False, True:
            body.train(training)
            before = hidden(tokens)
            for t in {1, time // 2 | 1, max(1, time - 1)}:
                changed = (tokens + 1) % body.vocab_size
                changed[0, :t] = tokens[0, :t]
                if (hidden(changed)[:t] - before[:t]).abs().max() > TOLERANCE:
                    raise UserError(
                        f"{type(body).__name__} sees the future: its output at a position changed "
                        "with later tokens or with another row. Check its masks and its padding, "
                        "and that it normalises over features alone."
                    )
