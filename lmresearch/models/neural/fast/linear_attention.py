"""`linear_attention` on the CPU, where a head's state stays in the cache from position to position.

No state is saved for the backward pass. It takes the state's gradient back through time, and then
computes the states again. In the kernels, `errors` is v - S^T k under the delta rule, or else v.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from lmresearch.support.kernels import kernel

Array = np.ndarray
ZERO, ONE = np.float32(0), np.float32(1)
_threads = Lock()  # on some systems, Numba's threads serve one caller at a time


def linear_attention_on_cpu(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor, s: Tensor, delta_rule: bool
) -> tuple[Tensor, Tensor]:
    q, k = (x.expand(*v.shape[:3], -1) for x in (q, k))
    return _Recurrence.apply(*(x.contiguous() for x in (q, k, v, beta, log_decay, s)), delta_rule)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        q, k, v, beta, log_decay, first, ctx.delta_rule = arguments
        decay, last, y = log_decay.exp(), first.clone(), torch.empty_like(v)
        errors = torch.empty_like(v) if ctx.delta_rule else v
        _run(_forward, ctx.delta_rule, (q, k, v, beta, decay), (last, errors, y))
        ctx.save_for_backward(q, k, v, beta, decay, errors, first)
        return y, last

    @staticmethod
    def backward(ctx: Any, dy: Tensor, ds: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, beta, decay, errors, first = ctx.saved_tensors
        dq, dk, dv, dbeta, dlog_decay = map(torch.empty_like, (q, k, v, beta, decay))
        ds = ds.clone(memory_format=torch.contiguous_format)
        known = q, k, v, beta, decay, errors, dy.contiguous()
        _run(_back_through_time, ctx.delta_rule, known, (ds, dk, dv, dbeta))
        _run(_states_again, ctx.delta_rule, (*known, first, ds, dv), (dq, dk, dlog_decay))
        return dq, dk, dv, dbeta, dlog_decay, ds, None


def _run(
    function: Any, delta_rule: bool, read: tuple[Tensor, ...], written: tuple[Tensor, ...]
) -> None:
    with _threads:
        most = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        numba.set_num_threads(min(torch.get_num_threads(), most))
        function(delta_rule, *(x.detach().numpy() for x in (*read, *written)))


def _compiled(*dimensions: int) -> Callable[[Any], Any]:
    """Compile at once, for arrays of these dimensions, so that no training step waits for it."""

    def decorate(function: Any) -> Any:
        threads, compiled = torch.get_num_threads(), kernel(function, fastmath=True, parallel=True)
        arrays = (numba.types.Array(numba.float32, n, "C") for n in dimensions)
        compiled.compile((numba.boolean, *arrays))
        if torch.get_num_threads() != threads:  # starting Numba's threads resets the shared count
            torch.set_num_threads(threads)
        return compiled

    return decorate


@_compiled(4, 4, 4, 3, 3, 4, 4, 4)
def _forward(
    delta_rule: bool,
    q: Array,
    k: Array,
    v: Array,
    beta: Array,
    decay: Array,
    s: Array,
    errors: Array,
    y: Array,
) -> None:
    """One pass over the state serves this position's write and read, and the next key's recall."""
    (batch, time, heads, keys), values = k.shape, v.shape[3]
    for row in numba.prange(batch * heads):
        b, h = row // heads, row % heads
        state = np.empty((keys, values), np.float32)
        u = np.empty(values, np.float32)
        out = np.empty(values, np.float32)
        recalled = np.empty(values, np.float32)
        for j in range(values):
            recalled[j] = ZERO
        for i in range(keys):
            for j in range(values):
                state[i, j] = s[b, h, i, j]
                recalled[j] += k[b, 0, h, i] * state[i, j]
        for t in range(time):
            a, strength, after = decay[b, t, h], beta[b, t, h], min(t + 1, time - 1)
            if delta_rule:
                for j in range(values):
                    errors[b, t, h, j] = v[b, t, h, j] - a * recalled[j]
            for j in range(values):
                u[j] = strength * errors[b, t, h, j]
                out[j] = recalled[j] = ZERO
            for i in range(keys):
                key, query, next_key = k[b, t, h, i], q[b, t, h, i], k[b, after, h, i]
                for j in range(values):
                    x = a * state[i, j] + key * u[j]
                    state[i, j] = x
                    out[j] += query * x
                    if delta_rule:
                        recalled[j] += next_key * x
            for j in range(values):
                y[b, t, h, j] = out[j]
        for i in range(keys):
            for j in range(values):
                s[b, h, i, j] = state[i, j]


@_compiled(4, 4, 4, 3, 3, 4, 4, 4, 4, 4, 3)
def _back_through_time(
    delta_rule: bool,
    q: Array,
    k: Array,
    v: Array,
    beta: Array,
    decay: Array,
    errors: Array,
    dy: Array,
    ds: Array,
    dk: Array,
    dv: Array,
    dbeta: Array,
) -> None:
    """Takes `ds` from the last state's gradient to the first's. `dk` covers the writes alone."""
    (batch, time, heads, keys), values = k.shape, dv.shape[3]
    for row in numba.prange(batch * heads):
        b, h = row // heads, row % heads
        g = np.empty((keys, values), np.float32)
        error, dout = np.empty(values, np.float32), np.empty(values, np.float32)
        du, erased = np.empty(values, np.float32), np.empty(values, np.float32)
        for i in range(keys):
            for j in range(values):
                g[i, j] = ds[b, h, i, j]
                erased[j] = ZERO
        a = ONE
        for t in range(time - 1, -1, -1):
            strength, after = beta[b, t, h], min(t + 1, time - 1)
            for j in range(values):
                error[j], dout[j], du[j] = errors[b, t, h, j], dy[b, t, h, j], ZERO
            for i in range(keys):
                key, query, next_key, total = k[b, t, h, i], q[b, t, h, i], k[b, after, h, i], ZERO
                for j in range(values):
                    x = a * g[i, j] + query * dout[j]
                    if delta_rule:
                        x -= next_key * erased[j]
                    g[i, j] = x
                    du[j] += key * x
                    total += x * error[j]
                dk[b, t, h, i] = strength * total
            a, total = decay[b, t, h], ZERO
            for j in range(values):
                total += du[j] * error[j]
                dv[b, t, h, j] = strength * du[j]
                erased[j] = a * strength * du[j]
            dbeta[b, t, h] = total
        for i in range(keys):
            for j in range(values):
                ds[b, h, i, j] = a * g[i, j] - (k[b, 0, h, i] * erased[j] if delta_rule else ZERO)


@_compiled(4, 4, 4, 3, 3, 4, 4, 4, 4, 4, 4, 4, 3)
def _states_again(
    delta_rule: bool,
    q: Array,
    k: Array,
    v: Array,
    beta: Array,
    decay: Array,
    errors: Array,
    dy: Array,
    s: Array,
    ds: Array,
    dv: Array,
    dq: Array,
    dk: Array,
    dlog_decay: Array,
) -> None:
    """The gradients that need the states, which are transposed here so that no row is summed.

    That of the log decay is <S, dS>. From a position to the next, it changes by v.dv - q.dq.
    """
    (batch, time, heads, keys), values = k.shape, v.shape[3]
    for row in numba.prange(batch * heads):
        b, h = row // heads, row % heads
        state = np.empty((values, keys), np.float32)
        key = np.empty(keys, np.float32)
        dquery = np.empty(keys, np.float32)
        dkey = np.empty(keys, np.float32)
        running = 0.0
        for i in range(keys):
            for j in range(values):
                state[j, i] = s[b, h, i, j]
                running += s[b, h, i, j] * ds[b, h, i, j]
        for t in range(time):
            a, strength, change = decay[b, t, h], beta[b, t, h], ZERO
            for i in range(keys):
                key[i], dquery[i], dkey[i] = k[b, t, h, i], ZERO, ZERO
            for j in range(values):
                u, dout, dvalue = strength * errors[b, t, h, j], dy[b, t, h, j], dv[b, t, h, j]
                change += v[b, t, h, j] * dvalue
                for i in range(keys):
                    x = a * state[j, i]
                    if delta_rule:
                        dkey[i] += dvalue * x
                    x += u * key[i]
                    state[j, i] = x
                    dquery[i] += dout * x
            for i in range(keys):
                dq[b, t, h, i] = dquery[i]
                dk[b, t, h, i] -= dkey[i]
                change -= q[b, t, h, i] * dquery[i]
            dlog_decay[b, t, h] = running
            running += float(change)
