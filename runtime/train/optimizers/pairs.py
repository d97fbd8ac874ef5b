"""Checks the (gradient, variable) pairs of a step before any of them is applied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from reprlib import repr as brief
from typing import Any, TypeAlias

import numpy as np

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Operand,
    Scope,
    Shaped,
    ShapeMismatchError,
    Variable,
)
from ...core.dtypes import dtype_name
from ...core.operand import build, build_operand
from ...core.shapes import is_compatible
from ...state.variables import PartitionedVariable
from ...state.variables.partitioned import parts_of, split_axis
from ...transforms.autodiff import IndexedSlices
from .building import Gradient

Trained: TypeAlias = Variable[Any] | PartitionedVariable[Any]
Pair: TypeAlias = tuple[Gradient, Variable[Any]]


def is_float(tensor: Any) -> bool:
    return "float" in dtype_name(tensor.dtype)


def checked_pairs(given: Iterable[tuple[Any, Trained]], owner: str) -> list[tuple[Any, Trained]]:
    """The pairs that have a gradient. Builds nothing."""
    pairs = []
    seen: set[Variable[Any]] = set()
    for gradient, variable in _unpacked(given, owner):
        parts = (variable,) if isinstance(variable, Variable) else parts_of([variable], owner)
        if gradient is None:
            continue
        for part in parts:
            if part in seen:
                raise InvalidArgumentError(f"{owner}: {part.name!r} is listed twice")
            seen.add(part)
        pairs.append((gradient, variable))
        if variable.env is not pairs[0][1].env:
            pairs[0][1].env.check_input(variable)
        _check_gradient(gradient, variable, owner)
    if not pairs:
        raise InvalidArgumentError(f"{owner}: no variable has a gradient")
    return pairs


def _unpacked(given: Iterable[tuple[Any, Trained]], owner: str) -> Iterator[tuple[Any, Trained]]:
    """The pairs, with one for each part where a partitioned variable has a list of gradients."""
    for pair in given:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidArgumentError(
                f"{owner}: expected a (gradient, variable) pair, but got {brief(pair)}"
            )
        gradient, variable = pair
        if not (isinstance(variable, PartitionedVariable) and isinstance(gradient, list | tuple)):
            yield gradient, variable
        elif len(gradient) == len(variable):
            yield from zip(gradient, variable, strict=True)
        else:
            raise InvalidArgumentError(
                f"{owner}: {variable.name!r} has {len(variable)} parts, but {len(gradient)} gradients"
            )


def _shape_of(tensor: Any) -> Any:
    return tensor.symbolic_shape if isinstance(tensor, Shaped) else tensor.shape


def _check_gradient(gradient: Any, variable: Trained, owner: str) -> None:
    where = f"{owner}: the gradient of {variable.name!r}"
    is_sparse = isinstance(gradient, IndexedSlices)
    tensors = (gradient.values, gradient.indices) if is_sparse else (gradient,)
    for tensor in tensors:
        if isinstance(tensor, Operand):
            variable.env.check_input(tensor)
        elif not isinstance(tensor, np.ndarray | np.generic):
            raise InvalidArgumentError(
                f"{where} must be an operand, an array or IndexedSlices of them,"
                f" but has {brief(tensor)}"
            )
    if not is_float(variable) or not is_float(gradient):
        raise InvalidDataTypeError(
            f"{where} is {dtype_name(gradient.dtype)} and the variable"
            f" {dtype_name(variable.dtype)}, but both must be floats"
        )
    shape = _shape_of(gradient)
    if not is_compatible(shape, variable.shape):
        raise ShapeMismatchError(
            f"{where} has shape {shape}, but the variable has {variable.shape}"
        )
    if not is_sparse:
        return
    if isinstance(variable, PartitionedVariable):
        raise InvalidArgumentError(f"{where} is sparse; give one for each part of the variable")
    ids = _shape_of(gradient.indices) or (None,)
    if len(ids) != 1 or not is_compatible(_shape_of(gradient.values), ids + variable.shape[1:]):
        raise ShapeMismatchError(
            f"{where} has values of shape {_shape_of(gradient.values)} and indices of shape"
            f" {_shape_of(gradient.indices)}, which are not rows of the shape {variable.shape}"
        )


def pairs_by_part(scope: Scope, pairs: list[tuple[Any, Trained]]) -> Iterator[Pair]:
    """Checked pairs, with the gradient of a partitioned variable split among its parts."""
    for gradient, variable in pairs:
        if isinstance(gradient, np.ndarray | np.generic) and scope.env.is_graph:
            gradient = build_operand(scope, "Const", value=gradient, dtype=gradient.dtype)
        if isinstance(variable, Variable):
            yield gradient, variable
            continue
        parts = list(variable)
        axis = split_axis(variable.partitions)
        sizes = [part.shape[axis] for part in parts]
        blocks = build(scope, "SplitV", gradient, sizes, axis, num_split=len(parts))
        yield from zip(blocks.op.outputs, parts, strict=True)
