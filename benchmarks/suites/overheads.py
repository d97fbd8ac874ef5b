"""What is paid however little work there is: one small eager op, and starting up."""

from __future__ import annotations

import importlib
import itertools
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import add, attrgetter
from typing import Any

import numpy as np

import opwright as ow

from ..harness import OURS, Case, Side

PYTORCH, NUMPY = "PyTorch", "import numpy"
FIRST_OP = "import opwright as ow; assert float(ow.ops.math.add(1.0, 2.0)) == 3"


SHAPES = sorted(itertools.product(range(1, 13), repeat=4), key=math.prod)[:4096]  # the smallest

# Finds the function to call in a library.
_Spelling = Callable[[Any], Callable[..., object]]


@contextmanager
def _small_op(
    ours: _Spelling, theirs: _Spelling, arity: int, shapes: Sequence[tuple[int, ...]] = ((16,),)
) -> Iterator[list[Side]]:
    """Successive calls take the shapes in turn, and have all met them before."""
    torch = importlib.import_module("torch")
    generator = np.random.default_rng(0)
    arrays = [list(generator.standard_normal((arity, *shape), np.float32)) for shape in shapes]

    def side(name: str, call: Callable[..., Any], tensor: Callable[[Any], object]) -> Side:
        inputs = [tuple(map(tensor, each)) for each in arrays]
        return Side(
            name,
            call,
            lambda: [call(*each) for each in inputs],
            lambda number: inputs[number % len(inputs)],
        )

    with ow.EagerSession() as env:
        tf = ow.Ops.create(env)
        yield [side(OURS, ours(tf), tf.constant), side(PYTORCH, theirs(torch), torch.tensor)]


@contextmanager
def _start_up() -> Iterator[list[Side]]:
    yield [
        Side(name, partial(subprocess.run, [sys.executable, "-c", code], check=True), None)
        for name, code in ((OURS, FIRST_OP), (NUMPY, "import numpy"))
    ]


def _eager(name: str, *arguments: Any) -> Case:
    return Case(f"Eager {name}", partial(_small_op, *arguments), {PYTORCH: 1.0})


_ADD = attrgetter("math.add"), attrgetter("add")
CASES = [
    _eager("Add, 16 elements", *_ADD, 2),
    _eager("Tanh, 16 elements", attrgetter("math.tanh"), attrgetter("tanh"), 1),
    _eager("x + y, 16 elements", lambda _: add, lambda _: add, 2),
    _eager("Add, 4,096 small shapes in turn", *_ADD, 2, SHAPES),
    Case("Import and a first op", _start_up, {NUMPY: 0.67}),
]
