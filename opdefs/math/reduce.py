"""Shape rules of the reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.core import InvalidArgumentError, TensorInfo
from ...runtime.core.dtypes import DType
from ..shapes import (
    Shape,
    check_broadcast,
    check_shape,
    has_symbols,
    integers,
    settle_axes,
    size_of,
)


def reduced_shape(
    input: TensorInfo, listed: TensorInfo, keep_dims: bool, name: str = "reduction_indices"
) -> Shape:
    axes, shape = integers(name, listed, (0, 1)), input.shape
    if shape is None or (axes is None and not keep_dims):
        return None
    known = settle_axes(name, axes or (), len(shape))
    if axes is None or has_symbols(axes):
        if keep_dims:
            return tuple(1 if size == 1 else None for size in shape)
        return (None,) * (len(shape) - len(axes or ()))
    if keep_dims:
        return tuple(1 if axis in known else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in known)


def located_shape(input: TensorInfo, dimension: TensorInfo, output_type: DType) -> Shape:
    shape = reduced_shape(input, dimension, False, "dimension")
    listed = integers("dimension", dimension, (0, 1))
    if input.shape is not None and listed is not None and not has_symbols(listed):
        axes = list(listed)
        count = size_of(tuple(input.shape[axis] for axis in axes))
        where = f"input has shape {input.shape}, so the axes {axes} have"
        if count == 0:
            raise InvalidArgumentError(f"{where} no elements to choose from")
        if count - 1 > np.iinfo(output_type).max:
            raise InvalidArgumentError(f"{where} too many elements for {output_type}")
    return shape


def sum_like_shape(input: TensorInfo, like: TensorInfo) -> Shape:
    check_broadcast("like", like.shape, input.shape)
    return like.shape


def spread_like_shape(
    input: TensorInfo, like: TensorInfo, axes: TensorInfo, keep_dims: bool, divide: bool
) -> Shape:
    check_shape("input", input.shape, reduced_shape(like, axes, keep_dims))
    return like.shape


def prod_of_others_shape(input: TensorInfo, *others: Any) -> Shape:
    """The last input lists the axes."""
    reduced_shape(input, others[-1], False)
    return input.shape
