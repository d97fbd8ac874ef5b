"""What is paid however little work there is: one small eager op, and starting up."""

from __future__ import annotations

import importlib
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

import opwright as ow

from ..harness import OURS, Case, Side

PYTORCH, NUMPY = "PyTorch", "import numpy"
FIRST_OP = "import opwright as ow; assert float(ow.ops.math.add(1.0, 2.0)) == 3"


@contextmanager
def _small_op(name: str, arity: int) -> Iterator[list[Side]]:
    torch = importlib.import_module("torch")
    arrays = list(np.random.default_rng(0).standard_normal((arity, 16), np.float32))
    with ow.EagerSession() as env:
        tf = ow.Ops.create(env)
        ours = partial(getattr(tf.math, name), *map(tf.constant, arrays))
        theirs = partial(getattr(torch, name), *map(torch.tensor, arrays))
        yield [Side(OURS, ours, lambda: [ours()]), Side(PYTORCH, theirs, lambda: [theirs()])]


@contextmanager
def _start_up() -> Iterator[list[Side]]:
    yield [
        Side(name, partial(subprocess.run, [sys.executable, "-c", code], check=True), None)
        for name, code in ((OURS, FIRST_OP), (NUMPY, "import numpy"))
    ]


CASES = [
    Case("Eager Add, 16 elements", partial(_small_op, "add", 2), {PYTORCH: 0.5}),
    Case("Eager Tanh, 16 elements", partial(_small_op, "tanh", 1), {PYTORCH: 0.5}),
    Case("Import and a first op", _start_up, {NUMPY: 0.67}),
]
