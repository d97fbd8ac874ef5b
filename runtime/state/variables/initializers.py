"""First values for variables. Each is called as `(shape, dtype, partition_info)`.

Each builds one op in the current scope, whose result the variable takes over as its storage.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from math import inf, prod, sqrt
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Operand,
    PartitionInfo,
    ShapeMismatchError,
    scope_of,
)
from ...core.conversion import check_dtype, interpret, to_array
from ...core.dtypes import DType, as_dtype, dtype_name
from ...core.operand import build_operand
from ...core.shapes import is_compatible
from .draws import draw
from .seeds import op_seed

__all__ = [
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "Initializer",
    "Ones",
    "RandomNormal",
    "RandomUniform",
    "TruncatedNormal",
    "VarianceScaling",
    "Zeros",
]

_Sizes: TypeAlias = tuple[int, ...]
_Block: TypeAlias = PartitionInfo | None
_Mode: TypeAlias = Literal["fan_in", "fan_out", "fan_avg"]
_Distribution: TypeAlias = Literal["normal", "uniform"]
# It gives an operand, or else an array or a list.
Initializer: TypeAlias = Callable[[_Sizes, DType, _Block], object]

_TRUNCATED_STDDEV = 0.87962566103423978  # of the standard normal, cut off at 2


@dataclass(frozen=True)
class Zeros:
    """Zeros, which use no memory until they are written."""

    def __call__(self, shape: _Sizes, dtype: DType, partition_info: _Block = None) -> Operand[Any]:
        return build_operand(scope_of(), "Zeros", np.array(shape, np.int64), dtype=dtype)


@dataclass(frozen=True)
class Ones:
    def __call__(self, shape: _Sizes, dtype: DType, partition_info: _Block = None) -> Operand[Any]:
        return Constant(True)(shape, dtype)


@dataclass(frozen=True, eq=False)
class Constant:
    """A scalar fills the variable. Anything else has its full shape, and a part takes its block."""

    value: object

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """The shape that a variable has if it is given none."""
        value = self.value
        return (value if isinstance(value, Operand) else interpret(value, "Constant: value")).shape

    def __call__(self, shape: _Sizes, dtype: DType, partition_info: _Block = None) -> Operand[Any]:
        scope, dtype, where = scope_of(), as_dtype(dtype), "Constant: value"
        value: Any = self.value
        if isinstance(value, Operand):
            scope.env.check_input(value)
            check_dtype(value.dtype, dtype, where)
        else:
            value = to_array(value, dtype, where, copy=False)
        if value.shape == ():
            if isinstance(value, np.ndarray) and not any(value.tobytes()):
                return Zeros()(shape, dtype)
            return build_operand(scope, "Fill", np.array(shape, np.int64), value)
        full_shape = partition_info.full_shape if partition_info else tuple(shape)
        if not is_compatible(value.shape, full_shape):
            raise ShapeMismatchError(
                f"{where} has shape {value.shape}, but the variable has shape {full_shape}"
            )
        if isinstance(value, Operand):
            if partition_info is None:
                return value
            return build_operand(scope, "Slice", value, partition_info.offsets, shape)
        block = value[partition_info.slices] if partition_info else value
        if scope.env.is_eager:  # a constant would be copied once more, to align it
            return build_operand(scope, "Identity", block)
        return build_operand(scope, "Const", value=block, dtype=dtype)


@dataclass(frozen=True)
class RandomUniform:
    """From `minval` up to `maxval`: floats, or int32 or int64."""

    minval: float = 0
    maxval: float = 1
    _: KW_ONLY
    seed: int | None = None

    def __call__(self, shape: _Sizes, dtype: DType, partition_info: _Block = None) -> Operand[Any]:
        limits = self.minval, self.maxval
        return _draw("uniform", limits, self.seed, shape, dtype, partition_info)


@dataclass(frozen=True)
class RandomNormal:
    mean: float = 0
    stddev: float = 1
    _: KW_ONLY
    seed: int | None = None

    _DISTRIBUTION: ClassVar[str] = "normal"

    def __call__(self, shape: _Sizes, dtype: DType, partition_info: _Block = None) -> Operand[Any]:
        moments = self.mean, self.stddev
        return _draw(self._DISTRIBUTION, moments, self.seed, shape, dtype, partition_info)


class TruncatedNormal(RandomNormal):
    """Normal, with what lies beyond two standard deviations drawn again."""

    _DISTRIBUTION = "truncated_normal"


@dataclass(frozen=True)
class VarianceScaling:
    """Mean 0 and variance `scale / fan`, where the fans are those of the full shape."""

    scale: float = 1
    mode: _Mode = "fan_in"
    distribution: _Distribution = "normal"
    _: KW_ONLY
    seed: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.scale < inf:
            raise InvalidArgumentError(f"VarianceScaling: scale must be above 0, not {self.scale}")
        for name, choices in (("mode", _Mode), ("distribution", _Distribution)):
            if getattr(self, name) not in get_args(choices):
                raise InvalidArgumentError(
                    f"VarianceScaling: {name} must be one of {get_args(choices)}, but is"
                    f" {getattr(self, name)!r}"
                )

    def __call__(self, shape: _Sizes, dtype: DType, partition_info: _Block = None) -> Operand[Any]:
        if "float" not in dtype_name(as_dtype(dtype)):
            raise InvalidDataTypeError(f"{self} gives floats, not {dtype_name(as_dtype(dtype))}")
        fan_in, fan_out = _fans(partition_info.full_shape if partition_info else shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        variance = self.scale / max(1, fan)
        if self.distribution == "uniform":
            limit = sqrt(3 * variance)
            return RandomUniform(-limit, limit, seed=self.seed)(shape, dtype, partition_info)
        stddev = sqrt(variance) / _TRUNCATED_STDDEV
        return TruncatedNormal(0, stddev, seed=self.seed)(shape, dtype, partition_info)


class GlorotUniform(VarianceScaling):
    def __init__(self, *, seed: int | None = None) -> None:
        super().__init__(1, "fan_avg", "uniform", seed=seed)


class GlorotNormal(VarianceScaling):
    def __init__(self, *, seed: int | None = None) -> None:
        super().__init__(1, "fan_avg", "normal", seed=seed)


def _draw(
    name: str,
    pair: tuple[float, float],
    seed: int | None,
    shape: _Sizes,
    dtype: DType,
    info: _Block,
) -> Operand[Any]:
    scope = scope_of()
    # A user's initializer may pass its part on with another shape, and then means no block of it.
    if info and info.shape != tuple(shape):
        return draw(scope, name, pair, shape, dtype, op_seed(scope, seed, offsets=info.offsets))
    return draw(scope, name, pair, shape, dtype, op_seed(scope, seed, info), info)


def _fans(shape: _Sizes) -> tuple[int, int]:
    if len(shape) < 2:
        return prod(shape), prod(shape)
    field = prod(shape[:-2])
    return shape[-2] * field, shape[-1] * field
