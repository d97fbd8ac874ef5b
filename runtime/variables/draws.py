"""The stateless op for each distribution, with its parameters checked."""

from __future__ import annotations

from math import inf, isfinite
from typing import Any

from ..core import InvalidArgumentError, Operand, Scope
from ..core.conversion import to_array
from ..core.dtypes import as_dtype, dtype_name
from ..core.operand import build_operand


def uniform(
    scope: Scope, shape: object, seed: object, minval: float, maxval: float, dtype: object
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
        return build_operand(scope, "StatelessRandomUniformInt", shape, seed, *limits)
    return _scaled(scope, shape, seed, "uniform", maxval - minval, minval, dtype)


def normal(
    scope: Scope,
    shape: object,
    seed: object,
    mean: float,
    stddev: float,
    dtype: object,
    distribution: str,
) -> Operand[Any]:
    if not isfinite(mean) or not 0 <= stddev < inf:
        raise InvalidArgumentError(
            f"{distribution}: mean is {mean} and stddev is {stddev}, but both must be finite, and"
            " stddev not negative"
        )
    return _scaled(scope, shape, seed, distribution, stddev, mean, dtype)


def _scaled(
    scope: Scope,
    shape: object,
    seed: object,
    distribution: str,
    scale: float,
    shift: float,
    dtype: object,
) -> Operand[Any]:
    options = {"distribution": distribution, "scale": float(scale), "shift": float(shift)}
    return build_operand(scope, "StatelessScaledRandom", shape, seed, dtype=dtype, **options)
