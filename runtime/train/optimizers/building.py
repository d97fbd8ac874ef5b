"""Small steps that every optimizer builds with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import isnan
from numbers import Real
from reprlib import repr as brief
from typing import Any, TypeAlias

import numpy as np

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Op,
    Operand,
    Scope,
    ShapeMismatchError,
)
from ...core.dtypes import DType
from ...core.names import check_name
from ...core.operand import build, build_operand
from ...transforms.autodiff import IndexedSlices
from ...transforms.autodiff.casts import cast as cast
from ...transforms.autodiff.casts import widened as widened

Gradient: TypeAlias = Operand[Any] | IndexedSlices[Any]
Scalar: TypeAlias = float | Operand[Any]

FLOAT64: DType = np.dtype(np.float64)

_RANGES = {
    "at least 0": lambda value: value >= 0,
    "at least 0, but for rounding": lambda value: value > -1e-12,
    "above 0": lambda value: value > 0,
    "at most 0": lambda value: value <= 0,
    "from 0 to 1": lambda value: 0 <= value <= 1,
    "at least 0 and below 1": lambda value: 0 <= value < 1,
}


def sub_scope(scope: Scope, path: str, beside: Op | None = None) -> Scope:
    """The scope for one part of a step. An eager step leaves no nodes to be named or placed."""
    if scope.env.is_eager:
        return scope
    for segment in check_name(path, allow_slashes=True).split("/"):
        scope = scope.with_sub_scope(segment)
    return scope if beside is None else scope.colocate_with([beside])


def after(scope: Scope, ops: Iterable[Op]) -> Scope:
    """`scope`, waiting for `ops`. Eager ones have run already."""
    return scope if scope.env.is_eager else scope.with_control_dependencies(ops)


def group(scope: Scope, ops: Iterable[Op], name: str) -> Op:
    """One op that runs all of `ops`."""
    grouped: Op = build(after(scope, ops).with_name(name), "NoOp")
    return grouped


def merged(scope: Scope, slices: IndexedSlices[Any]) -> IndexedSlices[Any]:
    """`slices` with the rows of equal indices summed in at least float32, as first seen."""
    if slices.is_merged:
        return slices
    values = widened(scope, slices.values)
    indices, values = build(scope, "MergeSlices", slices.indices, values).op.outputs
    return IndexedSlices(values, indices, slices.dense_shape, is_merged=True)


def densified(scope: Scope, gradient: Gradient, shape: tuple[int, ...]) -> Operand[Any]:
    """`gradient` as one tensor. Rows of equal indices are summed in at least float32."""
    if not isinstance(gradient, IndexedSlices):
        return gradient
    return IndexedSlices(widened(scope, gradient.values), gradient.indices, shape).to_dense(scope)


def checked_scalar(value: object, where: str, bounds: str | None = None) -> Scalar:
    """A hyper-parameter as a Python number within `bounds`, or as a scalar operand."""
    if isinstance(value, Operand | np.ndarray):
        if value.shape not in ((), None):
            shape = value.symbolic_shape if isinstance(value, Operand) else value.shape
            raise ShapeMismatchError(f"{where} must be a scalar, but has shape {shape}")
        if isinstance(value, Operand):
            return value
        value = value.item()
    if not isinstance(value, Real) or isinstance(value, bool):
        raise InvalidDataTypeError(f"{where} must be a number or an operand, but is {brief(value)}")
    if isnan(value):
        raise InvalidArgumentError(f"{where} must be a number, but is NaN")
    number = int(value) if isinstance(value, int | np.integer) else float(value)
    if bounds is not None and not _RANGES[bounds](number):
        raise InvalidArgumentError(f"{where} must be {bounds}, but is {number}")
    if bounds == "at least 0 and below 1" and np.float32(number) == 1:
        raise InvalidArgumentError(f"{where} must be below 1, but float32 rounds {number} to 1")
    return number


def require(owner: str, bounds: str, **values: object) -> None:
    """Refuse hyper-parameters outside `bounds`. An operand's value is not known, and passes."""
    for name, value in values.items():
        checked_scalar(value, f"{owner}: {name}", bounds)


def keywords_of(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A function's arguments, to pass on, from its first `locals()`. `**common` is spread out."""
    given = {key: value for key, value in parameters.items() if key not in ("self", "__class__")}
    common: dict[str, Any] = given.pop("common", {})
    return given | common


def at_least(scope: Scope, value: Scalar, floor: float) -> Scalar:
    if isinstance(value, Operand):
        return build_operand(scope, "Maximum", value, floor)
    return max(value, floor)


def may_be_nonzero(value: Scalar) -> bool:
    return isinstance(value, Operand) or value != 0
