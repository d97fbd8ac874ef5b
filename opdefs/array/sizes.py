"""What ops make of the small integer tensors that describe shapes, whose elements may be `Dim`s.

Each takes what a shape function does. None is an element, or a result, that only a run tells.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ...generator.ir import dim
from ...runtime.core import TensorInfo
from ...runtime.core.dtypes import Array
from ...runtime.core.shapes import is_fixed


def _elements(tensor: TensorInfo) -> Array:
    value = tensor.value
    return np.full(tensor.shape or (), None) if value is None else value.astype(object)


def _integers(tensor: TensorInfo) -> Any:
    """As a number or nested lists, if all are known."""
    value = tensor.value
    is_known = value is not None and all(isinstance(n, int | np.integer) for n in value.flat)
    return value.tolist() if value is not None and is_known else None


def _is_fixed(*tensors: TensorInfo) -> bool:
    return all(is_fixed(tensor.shape) for tensor in tensors)


def _if_known(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: None if a is None or b is None else function(a, b)


def _element_wise(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    each = np.frompyfunc(_if_known(function), 2, 1)
    return lambda x, y: each(_elements(x), _elements(y)) if _is_fixed(x, y) else None


add, subtract, multiply = map(_element_wise, (operator.add, operator.sub, operator.mul))
maximum, minimum = _element_wise(dim.maximum), _element_wise(dim.minimum)
floor_divide = _element_wise(lambda a, b: None if b == 0 else a // b)
floor_mod = _element_wise(lambda a, b: None if b == 0 else a % b)


def shape(input: TensorInfo, **_: object) -> Any:
    return input.shape


def size(input: TensorInfo, **_: object) -> Any:
    return None if input.shape is None else reduce(_if_known(operator.mul), input.shape, 1)


def same(input: TensorInfo, *_: object, **_attrs: object) -> Any:
    """For an op that keeps the elements of its first input, in their order."""
    return input.value if input.has_sizes else None


def product(input: TensorInfo, axes: TensorInfo, **_: object) -> Any:
    if not input.has_sizes or len(input.shape or ()) != 1 or axes.shape not in ((), (1,)):
        return None
    return reduce(_if_known(operator.mul), _elements(input), 1)


def stack(values: Sequence[TensorInfo], axis: int) -> Any:
    return np.stack(list(map(_elements, values)), axis) if _is_fixed(*values) else None


def unstack(value: TensorInfo, num: int, axis: int) -> Any:
    return list(np.moveaxis(_elements(value), axis, 0))


def concat(values: Sequence[TensorInfo], axis: TensorInfo) -> Any:
    along = _integers(axis)
    is_known = along is not None and _is_fixed(*values)
    return np.concatenate(list(map(_elements, values)), along) if is_known else None


def box(input: TensorInfo, begin: TensorInfo, size: TensorInfo) -> Any:
    starts, counts = _integers(begin), _integers(size)
    if not input.has_sizes or starts is None or counts is None:
        return None
    ranges = zip(starts, counts, strict=True)
    return _elements(input)[tuple(slice(at, None if n < 0 else at + n) for at, n in ranges)]


def gather(params: TensorInfo, indices: TensorInfo, axis: TensorInfo) -> Any:
    ids, along = _integers(indices), _integers(axis)
    if not params.has_sizes or ids is None or along is None:
        return None
    ids = np.array(ids, np.int64)
    is_inside = ((ids >= 0) & (ids < _elements(params).shape[along])).all()
    return np.take(_elements(params), ids, along) if is_inside else None
