"""The stateless op for each distribution, with its parameters checked."""

from __future__ import annotations

from math import inf, isfinite
from typing import Any

import numpy as np

from ...core import InvalidArgumentError, Operand, PartitionInfo, Scope
from ...core.conversion import to_array
from ...core.dtypes import as_dtype, dtype_name
from ...core.operand import build_operand


def draw(
    scope: Scope,
    distribution: str,
    parameters: tuple[float, float],
    shape: object,
    dtype: object,
    seed: object,
    block: PartitionInfo | None = None,
) -> Operand[Any]:
    """With a `block`, the result is that block of what its whole variable would get."""
    shift, scale = _shift_and_scale(distribution, *parameters)
    suffix, inputs = "", [shape, seed]
    if block is not None and block.shape != block.full_shape:
        sizes, *place = (np.array(x, np.int64) for x in (shape, block.full_shape, block.offsets))
        suffix, inputs = "Block", [sizes, seed, *place]
    if distribution == "uniform" and "int" in dtype_name(as_dtype(dtype)):
        inputs += (to_array(x, as_dtype(dtype), "uniform: a limit", copy=False) for x in parameters)
        return build_operand(scope, f"StatelessRandomUniformInt{suffix}", *inputs)
    options = {"distribution": distribution, "scale": float(scale), "shift": float(shift)}
    return build_operand(scope, f"StatelessScaledRandom{suffix}", *inputs, dtype=dtype, **options)


def _shift_and_scale(distribution: str, first: float, second: float) -> tuple[float, float]:
    if distribution == "uniform":
        if not -inf < first <= second < inf:
            raise InvalidArgumentError(
                f"uniform: minval is {first} and maxval is {second}, but they must be finite and"
                " in order"
            )
        return first, second - first
    if not isfinite(first) or not 0 <= second < inf:
        raise InvalidArgumentError(
            f"{distribution}: mean is {first} and stddev is {second}, but both must be finite, and"
            " stddev not negative"
        )
    return first, second
