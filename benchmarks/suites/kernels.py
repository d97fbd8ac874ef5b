"""The gallery's ops, forward plus backward in float32, against PyTorch, torch.compile and JAX."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import opwright as ow
from opwright.generator.names import snake_case

from ..gallery import FURTHER, GALLERY, forward_and_backward, normal
from ..harness import OURS, THREADS, Case, Side

PEER = "Fastest peer"
ROUNDS = 7  # a call of a slow form takes half a second


class Work(NamedTuple):
    op: str
    sizes: str
    target: float
    inputs: Callable[[], list[Any]]
    constants: int = 0  # how many of the last inputs need no gradient
    attrs: tuple[tuple[str, int], ...] = ()
    specs: Path = GALLERY


def _normals(*shapes: Sequence[int]) -> list[Any]:
    return [normal(seed, shape) for seed, shape in enumerate(shapes)]


def _state_space() -> list[Any]:
    u, dt, a, b, c = _normals(*[(2, 512, 512)] * 2, (512, 16), *[(2, 512, 16)] * 2)
    return [u, np.abs(dt) / 10, -np.exp(a), b, c]


def _logits() -> list[Any]:
    return [normal(0, (1024, 32_000)), np.random.default_rng(1).integers(32_000, size=1024)]


def _points() -> list[Any]:
    down, across = np.random.default_rng(1).uniform(-1, 128, (2, 100_000)).astype(np.float32)
    return [normal(0, (100_000, 32)), down, across]


def _further(op: str, sizes: str, inputs: Callable[[], list[Any]], **attrs: int) -> Work:
    return Work(op, sizes, 1, inputs, attrs=tuple(attrs.items()), specs=FURTHER)


WORK = [
    Work("KernelSum", "4,096 x 4,096 in 3-D", 8, partial(_normals, (4096, 3), (4096, 3), (4096,))),
    Work("SelectiveScan", "2 x 512 steps x 512, state 16", 5, _state_space),
    Work("GatedScan", "8 x 1,024 steps x 256", 4, partial(_normals, *[(8, 1024, 256)] * 2)),
    Work("CausalConv", "4 x 512 x 1,024, width 4", 3, partial(_normals, (4, 512, 1024), (512, 4))),
    Work("CrossEntropy", "1,024 x 32,000", 1.5, _logits, constants=1),
    Work("DotInteraction", "2,048 x 27 x 16", 1.5, partial(_normals, (2048, 27, 16))),
    Work("Rope", "4 x 16 x 512 x 64", 1, partial(_normals, (4, 16, 512, 64), *[(512, 64)] * 2), 2),
    Work("Attention", "2 x 8 x 1,024 x 64", 0.7, partial(_normals, *[(2, 8, 1024, 64)] * 3)),
    Work(
        "Convolve",
        "16 x 32 x 32 x 64, 3 x 3 x 64",
        0.6,
        partial(_normals, (16, 32, 32, 64), (3, 3, 64, 64)),
        attrs=(("pad", 1),),
    ),
    _further(
        "GroupNorm",
        "16 x 32 groups x 4 x 1,024",
        partial(_normals, (16, 32, 4, 1024), *[(32, 4)] * 2),
    ),
    _further("Diffuse", "8 x 512 x 512", partial(_normals, (8, 512, 512), (512, 512))),
    _further(
        "GatedAttention", "8 x 512 steps, state 64 x 64", partial(_normals, *[(8, 512, 64)] * 4)
    ),
    _further("Splat", "100,000 x 32 into 128 x 128", _points, h=128, w=128),
    _further("Chamfer", "4 x 2,048 x 2,048 in 3-D", partial(_normals, *[(4, 2048, 3)] * 2)),
]


def _forms(module: ModuleType, work: Work) -> Iterable[tuple[str, Callable[..., Any]]]:
    return dict(getattr(module, snake_case(work.op))(**dict(work.attrs))).items()


def _torch_calls(work: Work, arrays: list[Any], wanted: int) -> dict[str, Callable[[], Any]]:
    module = importlib.import_module("benchmarks.gallery_torch")
    torch = module.torch
    torch.set_num_threads(THREADS)
    seed, *inputs = map(torch.tensor, arrays)
    leaves = [x.requires_grad_() for x in inputs[:wanted]]

    def both(function: Callable[..., Any]) -> Any:
        output = function(*inputs)
        return [output.detach(), *torch.autograd.grad(output, leaves, seed)]

    return {form: partial(both, function) for form, function in _forms(module, work)}


def _jax_calls(work: Work, arrays: list[Any], wanted: int) -> dict[str, Callable[[], Any]]:
    module = importlib.import_module("benchmarks.gallery_jax")
    jax = module.jax
    on_device = jax.device_put(arrays)

    def call(function: Callable[..., Any]) -> Callable[[], Any]:
        def both(seed: Any, *inputs: Any) -> Any:
            output, back = jax.vjp(lambda *xs: function(*xs, *inputs[wanted:]), *inputs[:wanted])
            return [output, *back(seed)]

        jitted = jax.jit(both)
        return lambda: jax.block_until_ready(jitted(*on_device))

    return {form: call(function) for form, function in _forms(module, work)}


@contextmanager
def _sides(work: Work) -> Iterator[list[Side]]:
    inputs = work.inputs()
    op = partial(getattr(ow.load(work.specs), snake_case(work.op)), **dict(work.attrs))
    arrays = [normal(len(inputs), op(*inputs).shape), *inputs]
    wanted = len(inputs) - work.constants
    ours = partial(forward_and_backward(op, wanted), *arrays)
    # A long sum is off by a share of its terms, however near to zero it ends.
    scales = [np.asarray(result).std() for result in ours()]

    def side(name: str, call: Callable[[], Any], form: str = "") -> Side:
        def results() -> list[Any]:
            return [np.asarray(x) / scale for x, scale in zip(call(), scales, strict=True)]

        return Side(name, call, results, form=form)

    peers = _torch_calls(work, arrays, wanted) | _jax_calls(work, arrays, wanted)
    yield [side(OURS, ours), *(side(PEER, call, form) for form, call in peers.items())]


CASES = [
    Case(f"{work.op}, {work.sizes}", partial(_sides, work), {PEER: work.target}, 1e-3, ROUNDS)
    for work in WORK
]
