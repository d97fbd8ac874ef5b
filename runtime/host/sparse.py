"""Shapes and gradients of the ops that move rows by id."""

from __future__ import annotations

from ..core import InvalidArgumentError, Shape, ShapeMismatchError, TensorInfo
from ..core.shape_rules import is_compatible


def gather_shape(params: TensorInfo, indices: TensorInfo, axis: TensorInfo) -> Shape:
    return _gathered("GatherV2", params.shape, indices.shape, axis)


def gather_grad_shape(
    grad: TensorInfo, indices: TensorInfo, axis: TensorInfo, params_shape: TensorInfo
) -> Shape:
    shape = given_shape("GatherGrad", "params_shape", params_shape)
    expected = _gathered("GatherGrad", shape, indices.shape, axis)
    if not is_compatible(grad.shape, expected):
        raise ShapeMismatchError(
            f"GatherGrad: grad has shape {grad.shape}, but the gather gave {expected}"
        )
    return shape


def _gathered(op_type: str, params: Shape, indices: Shape, axis: TensorInfo) -> Shape:
    if params is None:
        return None
    row_shape(op_type, "params", params)
    if axis.value is None:
        return None if indices is None else (None,) * (len(params) - 1 + len(indices))
    along = int(axis.value)
    if not -len(params) <= along < len(params):
        raise InvalidArgumentError(f"{op_type}: axis is {along}, but params has shape {params}")
    along %= len(params)
    return None if indices is None else params[:along] + indices + params[along + 1 :]


def unsorted_segment_sum_shape(
    data: TensorInfo, segment_ids: TensorInfo, num_segments: TensorInfo
) -> Shape:
    count = None if num_segments.value is None else int(num_segments.value)
    if count is not None and count < 0:
        raise InvalidArgumentError(
            f"UnsortedSegmentSum: num_segments must be at least 0, but is {count}"
        )
    row = _beyond_ids("UnsortedSegmentSum", "data", data, "segment_ids", segment_ids)
    return stacked(count, row)


def unsorted_segment_sum_grad_shape(grad: TensorInfo, segment_ids: TensorInfo) -> Shape:
    row = row_shape("UnsortedSegmentSumGrad", "grad", grad.shape)
    return None if row is None or segment_ids.shape is None else segment_ids.shape + row


def given_shape(op_type: str, name: str, sizes: TensorInfo) -> Shape:
    """The shape that a vector holds."""
    if sizes.value is None:
        rank = sizes.shape[0] if sizes.shape else None
        return None if rank is None else (None,) * rank
    shape = tuple(sizes.value.tolist())
    if any(size < 0 for size in shape):
        raise InvalidArgumentError(f"{op_type}: {name} is {shape}, which has a negative size")
    return shape


def row_shape(op_type: str, name: str, shape: Shape) -> Shape:
    """What follows axis 0."""
    if shape == ():
        raise ShapeMismatchError(f"{op_type}: {name} has shape (), but must have at least rank 1")
    return None if shape is None else shape[1:]


def stacked(count: int | None, row: Shape) -> Shape:
    return None if row is None else (count, *row)


def _beyond_ids(op_type: str, name: str, data: TensorInfo, ids_name: str, ids: TensorInfo) -> Shape:
    """The shape of the row that `data` has for each id."""
    if data.shape is None or ids.shape is None:
        return None
    if not is_compatible(data.shape[: len(ids.shape)], ids.shape):
        raise ShapeMismatchError(
            f"{op_type}: {name} has shape {data.shape}, which does not start with {ids.shape},"
            f" the shape of {ids_name}"
        )
    return data.shape[len(ids.shape) :]
