"""The gallery's ops in PyTorch. Each function gives the forms that may be fastest, by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

torch = importlib.import_module("torch")
F = torch.nn.functional
Function = Callable[..., Any]
Forms = dict[str, Function]

# torch.compile unrolls a loop, and would take many minutes over a whole scan.
COMPILED_STEPS = 16


def _compiled(function: Function) -> Function:
    compiled: Function = torch.compile(function, fullgraph=True, dynamic=False)
    return compiled


def _both(function: Function) -> Forms:
    return {"PyTorch": function, "torch.compile": _compiled(function)}


def kernel_sum() -> Forms:
    def by_differences(x: Any, y: Any, weight: Any) -> Any:
        apart = sum((a[:, None] - b) ** 2 for a, b in zip(x.T, y.T.contiguous(), strict=True))
        return (torch.exp(-apart) * weight).sum(1)

    def by_products(x: Any, y: Any, weight: Any) -> Any:
        norms = (x * x).sum(1, keepdim=True), (y * y).sum(1)
        return torch.addmm(-norms[0] - norms[1], x, y.T, alpha=2).exp() @ weight

    return {**_both(by_products), "torch.compile, differences": _compiled(by_differences)}


def _in_blocks(steps: Function, state: Any, *sequences: Any) -> Any:
    blocks = []
    state = state.requires_grad_()  # as in later blocks, so that one compilation serves all
    for pieces in zip(*(each.split(COMPILED_STEPS, 1) for each in sequences), strict=True):
        state, block = steps(state, *pieces)
        blocks.append(block)
    return torch.cat(blocks, 1)


def selective_scan() -> Forms:
    def steps(a: Any, h: Any, *sequences: Any) -> Any:
        ys = []
        for u, dt, b, c in zip(*(each.unbind(1) for each in sequences), strict=True):
            h = torch.addcmul((dt[..., None] * a).exp() * h, (dt * u)[..., None], b[:, None])
            ys.append((h * c[:, None]).sum(-1))
        return h, torch.stack(ys, 1)

    def eager(u: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
        return steps(a, u.new_zeros(len(u), *a.shape), u, dt, b, c)[1]

    def compiled(u: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
        return _in_blocks(partial(block, a), u.new_zeros(len(u), *a.shape), u, dt, b, c)

    block = _compiled(steps)
    return {"PyTorch": eager, "torch.compile": compiled}


def gated_scan() -> Forms:
    def steps(h: Any, gate: Any, x: Any) -> Any:
        states = []
        for keep, new in zip(gate.sigmoid().unbind(1), x.unbind(1), strict=True):
            states.append(h := torch.addcmul(new, keep, h))
        return h, torch.stack(states, 1)

    block = _compiled(steps)
    return {
        "PyTorch": lambda gate, x: steps(torch.zeros_like(x[:, 0]), gate, x)[1],
        "torch.compile": lambda gate, x: _in_blocks(block, torch.zeros_like(x[:, 0]), gate, x),
    }


def causal_conv() -> Forms:
    def by_conv(x: Any, w: Any) -> Any:
        z = F.conv1d(x, w[:, None], padding=w.shape[1] - 1, groups=len(w))
        return F.silu(z[..., : x.shape[-1]])

    def by_shifts(x: Any, w: Any) -> Any:
        width, padded = w.shape[1], F.pad(x, (w.shape[1] - 1, 0))
        return F.silu(sum(padded[..., k : k + x.shape[-1]] * w[:, k, None] for k in range(width)))

    return {**_both(by_conv), "torch.compile, shifts": _compiled(by_shifts)}


def cross_entropy() -> Forms:
    return _both(lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"))


def dot_interaction() -> Forms:
    return _both(lambda x: torch.bmm(x, x.mT))


def rope() -> Forms:
    def rotated(x: Any, cosine: Any, sine: Any) -> Any:
        low, high = x.chunk(2, -1)
        return x * cosine + torch.cat([-high, low], -1) * sine

    return _both(rotated)


def attention() -> Forms:
    return {"PyTorch": partial(F.scaled_dot_product_attention, is_causal=True)}


def convolve() -> Forms:
    def channels_last(x: Any, filters: Any) -> Any:
        filters = filters.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return F.conv2d(x.permute(0, 3, 1, 2), filters, padding=1).permute(0, 2, 3, 1)

    return _both(channels_last)
