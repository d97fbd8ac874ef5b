"""The stateless op for each distribution, with its parameters checked.

With a `block`, the result is that block of what its whole variable would get.
"""

from __future__ import annotations

from math import inf, isfinite
from typing import Any

import numpy as np

from ..core import InvalidArgumentError, Operand, PartitionInfo, Scope
from ..core.conversion import to_array
from ..core.dtypes import as_dtype, dtype_name
from ..core.operand import build_operand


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
        sizes = block.full_shape if block else shape
        whole = build_operand(scope, "StatelessRandomUniformInt", sizes, seed, *limits)
        return build_operand(scope, "Slice", whole, block.offsets, shape) if block else whole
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
    if block is None or block.shape == block.full_shape:
        return build_operand(scope, "StatelessScaledRandom", shape, seed, dtype=dtype, **options)
    sizes, *place = (np.array(x, np.int64) for x in (shape, block.full_shape, block.offsets))
    inputs = (sizes, seed, *place)
    return build_operand(scope, "StatelessScaledRandomBlock", *inputs, dtype=dtype, **options)
