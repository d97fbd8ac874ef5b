"""The memory that ops take whose formulas hold a value of gigabytes, forward and backward."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import opwright as ow

from ..gallery import GALLERY, forward_and_backward, normal
from ..processes import alone, resident_bytes
from ..report import duration, marked, megabytes

LIMIT = 200e6
POINTS, TOKENS, STEPS, STATE = 30_000, 16_384, 16_384, 128
# The function, and the shapes of its output and then of its inputs.
WORK = {
    f"KernelSum, {POINTS:,} x {POINTS:,} points in 3-D": (
        "kernel_sum",
        [(POINTS,), (POINTS, 3), (POINTS, 3), (POINTS,)],
    ),
    f"Attention, {TOKENS:,} tokens x 64": ("attention", [(TOKENS, 64)] * 4),
    f"SelectiveScan, {STEPS:,} steps, state {STATE} x {STATE}": (
        "selective_scan",
        [*[(STEPS, STATE)] * 3, (STATE, STATE), *[(STEPS, STATE)] * 2],
    ),
}


def _arrays(name: str, shapes: Sequence[Sequence[int]]) -> list[Any]:
    arrays = [normal(seed, shape) for seed, shape in enumerate(shapes)]
    if name == "selective_scan":  # whose state must decay
        _, _, dt, a, _, _ = arrays
        np.abs(dt, out=dt)
        np.negative(np.abs(a), out=a)
    return arrays


def _cost(name: str, shapes: Sequence[Sequence[int]], backward: bool) -> tuple[int, float]:
    """The peak bytes beyond the arguments and results, and the seconds."""
    op = getattr(ow.load(GALLERY), name)
    both = forward_and_backward(op, len(shapes) - 1)

    def run(seed: Any, *inputs: Any) -> Sequence[Any]:
        return both(seed, *inputs) if backward else [op(*inputs)]

    run(*_arrays(name, [[2] * len(shape) for shape in shapes]))  # compiles and loads the code
    arrays = _arrays(name, shapes)
    before, start = resident_bytes(peak=False), time.perf_counter()
    results = run(*arrays)
    seconds, peak = time.perf_counter() - start, resident_bytes(peak=True)
    results = [np.asarray(result) for result in results]
    if not all(np.isfinite(result).all() and result.any() for result in results):
        raise ValueError(f"{name} has a result that is all zeros, or not finite.")
    return max(0, peak - before - sum(result.nbytes for result in results)), seconds


def table() -> Iterator[str]:
    for work, (name, shapes) in WORK.items():
        costs = (alone(_cost, name, shapes, backward) for backward in (False, True))
        forward, both = (
            f"{marked(megabytes(beyond), beyond < LIMIT)} in {duration(seconds)}"
            for beyond, seconds in costs
        )
        yield f"- {work}: {forward}; with gradients, {both} ({megabytes(LIMIT)})."
