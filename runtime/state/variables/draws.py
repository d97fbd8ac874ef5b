"""The stateless op for each distribution, with its parameters checked.

With a `block`, the result is that block of what its whole variable would get.
"""

from __future__ import annotations

from math import inf, isfinite
from typing import Any

import numpy as np

from ...core import InvalidArgumentError, Operand, PartitionInfo, Scope
from ...core.conversion import to_array
from ...core.dtypes import as_dtype, dtype_name
from ...core.operand import build_operand


def uniform(
    scope: Scope,
    shape: object,
    seed: object,
    minval: float,
    maxval: float,
    dtype: object,
    block: PartitionInfo | None = None,
) -> Operand[Any]:
    if not -inf < minval <= maxval < inf:
        raise InvalidArgumentError(
            f"uniform: minval is {minval} and maxval is {maxval}, but they must be finite and in"
            " order"
        )
    if "int" in dtype_name(as_dtype(dtype)):
        limits = (
            to_array(x, as_dtype(dtype), "uniform: a limit", copy=False) for x in (minval, maxval)
        )
        return _draw(scope, "StatelessRandomUniformInt", shape, seed, block, *limits)
    return _scaled(scope, shape, seed, "uniform", maxval - minval, minval, dtype, block)


def normal(
    scope: Scope,
    shape: object,
    seed: object,
    mean: float,
    stddev: float,
    dtype: object,
    distribution: str,
    block: PartitionInfo | None = None,
) -> Operand[Any]:
    if not isfinite(mean) or not 0 <= stddev < inf:
        raise InvalidArgumentError(
            f"{distribution}: mean is {mean} and stddev is {stddev}, but both must be finite, and"
            " stddev not negative"
        )
    return _scaled(scope, shape, seed, distribution, stddev, mean, dtype, block)


def _scaled(
    scope: Scope,
    shape: object,
    seed: object,
    distribution: str,
    scale: float,
    shift: float,
    dtype: object,
    block: PartitionInfo | None,
) -> Operand[Any]:
    options = {"distribution": distribution, "scale": float(scale), "shift": float(shift)}
    return _draw(scope, "StatelessScaledRandom", shape, seed, block, dtype=dtype, **options)


def _draw(
    scope: Scope,
    op_type: str,
    shape: object,
    seed: object,
    block: PartitionInfo | None,
    *limits: object,
    **options: Any,
) -> Operand[Any]:
    """`op_type`, or its twin for a block."""
    if block is None or block.shape == block.full_shape:
        return build_operand(scope, op_type, shape, seed, *limits, **options)
    sizes, *place = (np.array(x, np.int64) for x in (shape, block.full_shape, block.offsets))
    return build_operand(scope, f"{op_type}Block", sizes, seed, *place, *limits, **options)
