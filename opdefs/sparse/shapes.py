"""Shapes of the ops that move rows by id."""

from __future__ import annotations

from collections.abc import Sequence

from ...runtime.core import Dim, InvalidArgumentError, ShapeMismatchError, TensorInfo
from ...runtime.core.shape_rules import is_compatible, symbolic
from ..shapes import Shape, common_shape, integer, settle_axis, sizes


def gather_shape(params: TensorInfo, indices: TensorInfo, axis: TensorInfo) -> Shape:
    return _gathered("GatherV2", params.shape, indices.shape, axis)


def gather_grad_shape(
    grad: TensorInfo, indices: TensorInfo, axis: TensorInfo, params_shape: TensorInfo
) -> Shape:
    shape = sizes("GatherGrad", "params_shape", params_shape)
    expected = _gathered("GatherGrad", shape, indices.shape, axis)
    if not is_compatible(grad.shape, expected):
        raise ShapeMismatchError(
            f"GatherGrad: grad has shape {grad.shape}, but the gather gave {symbolic(expected)}"
        )
    return shape


def _gathered(op_type: str, params: Shape, indices: Shape, axis: TensorInfo) -> Shape:
    if params is None:
        return None
    row_shape(op_type, "params", params)
    given = integer(op_type, "axis", axis)
    if type(given) is Dim:
        return None if indices is None else (None,) * (len(params) - 1 + len(indices))
    along = settle_axis(op_type, "axis", given, len(params))
    return None if indices is None else params[:along] + indices + params[along + 1 :]


def unsorted_segment_sum_shape(
    data: TensorInfo, segment_ids: TensorInfo, num_segments: TensorInfo
) -> Shape:
    count = integer("UnsortedSegmentSum", "num_segments", num_segments)
    if count < 0:
        raise InvalidArgumentError(
            f"UnsortedSegmentSum: num_segments must be at least 0, but is {count}"
        )
    row = _beyond_ids("UnsortedSegmentSum", "data", data, "segment_ids", segment_ids)
    return stacked(count, row)


def unsorted_segment_sum_grad_shape(grad: TensorInfo, segment_ids: TensorInfo) -> Shape:
    return _per_id(segment_ids, row_shape("UnsortedSegmentSumGrad", "grad", grad.shape))


def segment_sum_shape(data: TensorInfo, segment_ids: TensorInfo) -> Shape:
    _beyond_ids("SegmentSum", "data", data, "segment_ids", segment_ids)
    return stacked(None, row_shape("SegmentSum", "data", data.shape))


def merge_slices_shape(indices: TensorInfo, values: TensorInfo) -> Shape:
    _beyond_ids("MergeSlices", "values", values, "indices", indices)
    return stacked(None, row_shape("MergeSlices", "values", values.shape))


def dynamic_partition_shapes(
    data: TensorInfo, partitions: TensorInfo, *, num_partitions: int
) -> list[Shape]:
    if num_partitions < 1:
        raise InvalidArgumentError(
            f"DynamicPartition: num_partitions must be at least 1, but is {num_partitions}"
        )
    row = _beyond_ids("DynamicPartition", "data", data, "partitions", partitions)
    return [stacked(None, row)] * num_partitions


def dynamic_partition_grad_shape(parts: Sequence[TensorInfo], partitions: TensorInfo) -> Shape:
    return looked_up("DynamicPartitionGrad", parts, partitions)


def dynamic_stitch_shape(indices: Sequence[TensorInfo], data: Sequence[TensorInfo]) -> Shape:
    rows = [
        _beyond_ids("DynamicStitch", f"data[{k}]", part, f"indices[{k}]", ids)
        for k, (ids, part) in enumerate(zip(indices, data, strict=True))
    ]
    return stacked(None, _common_row("DynamicStitch", "data", data, rows))


def dynamic_stitch_grad_shapes(grad: TensorInfo, indices: Sequence[TensorInfo]) -> list[Shape]:
    row = row_shape("DynamicStitchGrad", "grad", grad.shape)
    return [_per_id(ids, row) for ids in indices]


def row_shape(op_type: str, name: str, shape: Shape) -> Shape:
    """What follows axis 0."""
    if shape == ():
        raise ShapeMismatchError(f"{op_type}: {name} has shape (), but must have at least rank 1")
    return None if shape is None else shape[1:]


def stacked(count: object, row: Shape) -> Shape:
    return None if row is None else (count, *row)


def looked_up(op_type: str, parts: Sequence[TensorInfo], ids: TensorInfo) -> Shape:
    """The shape of a row of one of `parts` for each id."""
    rows = [row_shape(op_type, f"parts[{k}]", part.shape) for k, part in enumerate(parts)]
    return _per_id(ids, _common_row(op_type, "parts", parts, rows))


def _common_row(op_type: str, name: str, parts: Sequence[TensorInfo], rows: list[Shape]) -> Shape:
    infos = [TensorInfo(part.dtype, row) for part, row in zip(parts, rows, strict=True)]
    return common_shape(op_type, f"a row of {name}", infos)


def _per_id(ids: TensorInfo, row: Shape) -> Shape:
    return None if row is None or ids.shape is None else ids.shape + row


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
