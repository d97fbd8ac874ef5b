"""The gallery's ops in PyTorch. Each function gives the forms that may be fastest, by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from itertools import product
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


def convolve(pad: int) -> Forms:
    def channels_last(x: Any, filters: Any) -> Any:
        filters = filters.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return F.conv2d(x.permute(0, 3, 1, 2), filters, padding=pad).permute(0, 2, 3, 1)

    return _both(channels_last)


def group_norm() -> Forms:
    def normalised(x: Any, gain: Any, bias: Any) -> Any:
        return F.group_norm(x.flatten(1, 2), len(gain), gain.flatten(), bias.flatten()).view_as(x)

    return _both(normalised)


def diffuse() -> Forms:
    def step(u: Any, rate: Any) -> Any:
        p = F.pad(u, (1, 1, 1, 1))
        around = p[:, :-2, 1:-1] + p[:, 2:, 1:-1] + p[:, 1:-1, :-2] + p[:, 1:-1, 2:]
        return u + rate * (around - 4 * u)

    return _both(step)


def gated_attention() -> Forms:
    def steps(state: Any, q: Any, k: Any, v: Any, gate: Any) -> Any:
        ys = []
        sequences = (each.unbind(1) for each in (q, k, v, gate.sigmoid()))
        for query, key, value, keep in zip(*sequences, strict=True):
            state = torch.addcmul(keep[..., None] * state, key[..., None], value[:, None])
            ys.append((state * query[..., None]).sum(1))
        return state, torch.stack(ys, 1)

    def start(q: Any, k: Any, v: Any, gate: Any) -> Any:
        return q.new_zeros(len(q), q.shape[-1], v.shape[-1])

    block = _compiled(steps)
    return {
        "PyTorch": lambda *inputs: steps(start(*inputs), *inputs)[1],
        "torch.compile": lambda *inputs: _in_blocks(block, start(*inputs), *inputs),
    }


def splat(h: int, w: int) -> Forms:
    def added(features: Any, down: Any, across: Any) -> Any:
        image = features.new_zeros(h * w, features.shape[1])
        top, left = down.floor(), across.floor()
        for dy, dx in product((0, 1), repeat=2):
            row, col = top.long() + dy, left.long() + dx
            share = (down - top if dy else top + 1 - down) * (
                across - left if dx else left + 1 - across
            )
            inside = (row >= 0) & (row < h) & (col >= 0) & (col < w)
            image.index_add_(0, (row * w + col) * inside, features * (share * inside)[:, None])
        return image.view(h, w, -1)

    return _both(added)


def chamfer() -> Forms:
    def distances(x: Any, y: Any) -> Any:
        pairs = zip(x.unbind(2), y.mT.contiguous().unbind(1), strict=True)
        return sum((a[:, :, None] - b[:, None]) ** 2 for a, b in pairs)

    def by_differences(x: Any, y: Any) -> Any:
        apart = distances(x, y)
        return apart.amin(2).mean(1) + apart.amin(1).mean(1)

    def by_indices(x: Any, y: Any) -> Any:
        """Only the nearest pairs need a gradient."""
        apart = distances(x.detach(), y.detach())
        there = x - y.take_along_dim(apart.argmin(2)[..., None], 1)
        back = y - x.take_along_dim(apart.argmin(1)[..., None], 1)
        return there.square().sum(2).mean(1) + back.square().sum(2).mean(1)

    indices = {f"{name}, indices": form for name, form in _both(by_indices).items()}
    return {"torch.compile": _compiled(by_differences), **indices}
