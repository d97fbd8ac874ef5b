"""The gallery's ops as a user would run them, with their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow

GALLERY = Path(__file__).parents[1] / "tests/specs/gallery.yaml"
FURTHER = Path(__file__).with_name("further.yaml")


def normal(seed: int, shape: Sequence[int]) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def forward_and_backward(op: Callable[..., Any], wanted: int) -> Callable[..., Sequence[Any]]:
    """From the output's gradient and the inputs, to the output and `wanted` inputs' gradients."""

    @ow.function
    def both(seed: Any, *inputs: Any) -> Sequence[Any]:
        with ow.EagerSession.default().record():
            output = op(*inputs)
        return [output, *ow.gradients(output, inputs[:wanted], output_gradients=seed)]

    return both
