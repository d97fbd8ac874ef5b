"""An optimizer's `step()` on an embedding table's sparse gradient, against PyTorch's own."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..harness import OURS, THREADS, Case, Side

PEER = "PyTorch"
ROWS, WIDTH = 2**20, 16
BATCH, FIELDS = 1024, 39
ZIPF_EXPONENT = 1.1
# With the default, a merged gradient near zero turns the order of its sum into a visible step.
EPSILON = 1e-3


@contextmanager
def _sides(ours: str, theirs: str) -> Iterator[list[Side]]:
    torch = importlib.import_module("torch")
    optim = importlib.import_module("opwright.torch").optim
    torch.set_num_threads(THREADS)
    random = np.random.default_rng(0)
    values = torch.from_numpy(random.standard_normal((BATCH * FIELDS, WIDTH), np.float32))
    shares = np.cumsum(np.arange(1, ROWS + 1) ** -ZIPF_EXPONENT)
    row_of_rank = random.permutation(ROWS)

    def gradient(call_number: int) -> tuple[Any]:
        draws = np.random.default_rng(call_number).uniform(0, shares[-1], (1, len(values)))
        ids = torch.from_numpy(row_of_rank[np.searchsorted(shares, draws)])
        return (torch.sparse_coo_tensor(ids, values, (ROWS, WIDTH), check_invariants=False),)

    def side(name: str, optimizer_class: Any, form: str = "") -> Side:
        weight = torch.nn.Parameter(torch.full((ROWS, WIDTH), 0.1))
        optimizer = optimizer_class([weight], lr=0.01, eps=EPSILON)

        def step(grad: Any) -> None:
            weight.grad = grad
            optimizer.step()

        return Side(name, step, lambda: [weight.detach().numpy()], gradient, form)

    with torch.sparse.check_sparse_tensor_invariants(False):
        yield [side(OURS, getattr(optim, ours)), side(PEER, getattr(torch.optim, theirs), theirs)]


CASES = [
    Case(
        f"{ours} step, {BATCH:,} x {FIELDS} Zipf ids into 2^20 x {WIDTH}",
        partial(_sides, ours, theirs),
        {PEER: 4},
    )
    for ours, theirs in [("Adagrad", "Adagrad"), ("LazyAdam", "SparseAdam")]
]
