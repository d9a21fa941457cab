"""Linear attention with a decay, which is the recurrence of Mamba-2 and of Gated DeltaNet."""

import torch
from torch import Tensor
from torch.nn import functional as F

lazy from lmresearch.models.neural.fast.linear_attention import linear_attention_on_cpu

CHUNK = 64  # positions that are mixed by matrix products; a recurrence joins the chunks
LEAST_LOG_DECAY = -40  # e^-40 is as good as 0, and its products are not yet slow denormals


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor,
    s: Tensor | None,
    delta_rule: bool,
) -> tuple[Tensor, Tensor]:
    """For each head and position in turn, in fp32:

        S = decay * S
        S = S + beta * k (v - S^T k)^T      or without the delta rule, S + beta * k v^T
        y = S^T q

    q and k are (batch, time, heads or 1, key size), v and y (batch, time, heads, value size), beta
    and log_decay (batch, time, heads), and S (batch, heads, key size, value size), or None for 0.
    Returns y and the last S.
    """
    s = v.new_zeros(len(v), v.shape[2], k.shape[3], v.shape[3]) if s is None else s
    q, k, v, beta, log_decay, s = (x.float() for x in (q, k, v, beta, log_decay, s))
    if v.is_cpu and not torch.compiler.is_compiling():
        return linear_attention_on_cpu(q, k, v, beta, log_decay, s, delta_rule)
    with torch.autocast("cpu" if v.is_cpu else "cuda", enabled=False):
        return linear_attention_in_chunks(q, k, v, beta, log_decay, s, delta_rule)


def linear_attention_in_chunks(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor, s: Tensor, delta_rule: bool
) -> tuple[Tensor, Tensor]:
    """Within a chunk the recurrence is masked attention, so only the chunks are taken in turn."""
    time = v.shape[1]
    q, k, v, beta, log_decay = map(_in_chunks, (q, k, v, beta[..., None], log_decay[..., None]))
    total = log_decay.cumsum(3)
    last = total[..., -1:, :]
    from_start, to_end, whole = _decay(total), _decay(last - total), _decay(last)
    between = _decay((total - total.mT).tril()).tril()  # from a column's position to a row's

    # What a chunk writes is `values - recalls @ S`, with the S at its start.
    values, recalls = beta * v, None
    if delta_rule:  # each write depends on the earlier ones, by a triangular system
        system = beta * (k @ k.mT) * between
        values, recalls = (
            torch.linalg.solve_triangular(system, x, upper=False, unitriangular=True).unbind()
            for x in (values, beta * from_start * k)
        )

    starts, writes = [], []
    for i, (write, keys, kept) in enumerate(zip(values, k * to_end, whole, strict=True)):
        starts.append(s)
        writes.append(write - recalls[i] @ s if recalls else write)
        s = kept * s + keys.mT @ writes[-1]
    y = (q @ k.mT * between) @ torch.stack(writes) + (q * from_start) @ torch.stack(starts)
    return y.permute(1, 0, 3, 2, 4).flatten(1, 2)[:, :time], s


def _decay(log: Tensor) -> Tensor:
    return log.clamp(min=LEAST_LOG_DECAY).exp()


def _in_chunks(x: Tensor) -> Tensor:
    """From (batch, time, heads, size) to (chunks, batch, heads, length, size), padded with 0."""
    length = min(CHUNK, x.shape[1])
    padded = F.pad(x, (0, 0, 0, 0, 0, -x.shape[1] % length))
    return padded.unflatten(1, (-1, length)).permute(1, 0, 3, 2, 4).contiguous()
