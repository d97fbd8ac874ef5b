"""Shapes of the ops that move rows by id."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...runtime.core import Dim, InvalidArgumentError, ShapeMismatchError, TensorInfo
from ...runtime.core.shape_rules import is_compatible, symbolic
from ..shapes import Shape, common_shape, integer, settle_axis, sizes


def gather_shape(params: TensorInfo, indices: TensorInfo, axis: TensorInfo) -> Shape:
    return _gathered(params.shape, indices.shape, axis)


def gather_grad_shape(
    grad: TensorInfo, indices: TensorInfo, axis: TensorInfo, params_shape: TensorInfo
) -> Shape:
    shape = sizes("params_shape", params_shape)
    expected = _gathered(shape, indices.shape, axis)
    if not is_compatible(grad.shape, expected):
        raise ShapeMismatchError(
            f"grad has shape {grad.shape}, but the gather gave {symbolic(expected)}"
        )
    return shape


def _gathered(params: Shape, indices: Shape, axis: TensorInfo) -> Shape:
    if params is None:
        return None
    _row_shape("params", params)
    given = integer("axis", axis)
    if type(given) is Dim:
        return None if indices is None else (None,) * (len(params) - 1 + len(indices))
    along = settle_axis("axis", given, len(params))
    return None if indices is None else params[:along] + indices + params[along + 1 :]


def unsorted_segment_sum_shape(
    data: TensorInfo, segment_ids: TensorInfo, num_segments: TensorInfo
) -> Shape:
    count = integer("num_segments", num_segments)
    if count < 0:
        raise InvalidArgumentError(f"num_segments must be at least 0, but is {count}")
    row = _beyond_ids("data", data, "segment_ids", segment_ids)
    return _stacked(count, row)


def unsorted_segment_sum_grad_shape(grad: TensorInfo, segment_ids: TensorInfo) -> Shape:
    return _per_id(segment_ids, _row_shape("grad", grad.shape))


def segment_sum_shape(data: TensorInfo, segment_ids: TensorInfo) -> Shape:
    _beyond_ids("data", data, "segment_ids", segment_ids)
    return _stacked(None, _row_shape("data", data.shape))


def merge_slices_shape(indices: TensorInfo, values: TensorInfo) -> Shape:
    _beyond_ids("values", values, "indices", indices)
    return _stacked(None, _row_shape("values", values.shape))


def dynamic_partition_shapes(
    data: TensorInfo, partitions: TensorInfo, *, num_partitions: int
) -> list[Shape]:
    if num_partitions < 1:
        raise InvalidArgumentError(f"num_partitions must be at least 1, but is {num_partitions}")
    row = _beyond_ids("data", data, "partitions", partitions)
    return [_stacked(None, row)] * num_partitions


def dynamic_partition_grad_shape(parts: Sequence[TensorInfo], partitions: TensorInfo) -> Shape:
    return _looked_up(parts, partitions)


def dynamic_stitch_shape(indices: Sequence[TensorInfo], data: Sequence[TensorInfo]) -> Shape:
    rows = [
        _beyond_ids(f"data[{k}]", part, f"indices[{k}]", ids)
        for k, (ids, part) in enumerate(zip(indices, data, strict=True))
    ]
    return _stacked(None, _common_row("data", data, rows))


def dynamic_stitch_grad_shapes(grad: TensorInfo, indices: Sequence[TensorInfo]) -> list[Shape]:
    row = _row_shape("grad", grad.shape)
    return [_per_id(ids, row) for ids in indices]


def partitioned_gather_shape(parts: Sequence[TensorInfo], ids: TensorInfo) -> Shape:
    if not parts:
        raise InvalidArgumentError("parts is empty")
    return _looked_up(parts, ids)


def embedding_bag_shape(
    table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, *weights: TensorInfo, **options: object
) -> Shape:
    return _pooled("table", table, offsets, options)


def embedding_bag_grad_shape(
    grad: TensorInfo, ids: TensorInfo, offsets: TensorInfo, weights: TensorInfo, **options: object
) -> Shape:
    _check_grad(grad, _pooled("grad", grad, offsets, options))
    return _stacked(None, _row_shape("grad", grad.shape))


def embedding_bag_weights_grad_shape(
    grad: TensorInfo, table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, **options: object
) -> Shape:
    _check_grad(grad, _pooled("table", table, offsets, options))
    return ids.shape or (None,)


def _pooled(name: str, rows: TensorInfo, offsets: TensorInfo, options: dict[str, object]) -> Shape:
    """The shape of one of `rows` for each bag."""
    count: Any = offsets.shape[0] if offsets.shape else None
    if offsets.shape and options["include_last_offset"]:
        if count == 0:
            raise ShapeMismatchError(
                "offsets has shape (0,), but include_last_offset needs an element"
            )
        count -= 1
    return _stacked(count, _row_shape(name, rows.shape))


def _check_grad(grad: TensorInfo, pooled: Shape) -> None:
    if not is_compatible(grad.shape, pooled):
        raise ShapeMismatchError(
            f"grad has shape {grad.shape}, but the bags have shape {symbolic(pooled)}"
        )


def _row_shape(name: str, shape: Shape) -> Shape:
    """What follows axis 0."""
    if shape == ():
        raise ShapeMismatchError(f"{name} has shape (), but must have at least rank 1")
    return None if shape is None else shape[1:]


def _stacked(count: object, row: Shape) -> Shape:
    return None if row is None else (count, *row)


def _looked_up(parts: Sequence[TensorInfo], ids: TensorInfo) -> Shape:
    """The shape of a row of one of `parts` for each id."""
    rows = [_row_shape(f"parts[{k}]", part.shape) for k, part in enumerate(parts)]
    return _per_id(ids, _common_row("parts", parts, rows))


def _common_row(name: str, parts: Sequence[TensorInfo], rows: list[Shape]) -> Shape:
    infos = [TensorInfo(part.dtype, row) for part, row in zip(parts, rows, strict=True)]
    return common_shape(f"a row of {name}", infos)


def _per_id(ids: TensorInfo, row: Shape) -> Shape:
    return None if row is None or ids.shape is None else ids.shape + row


def _beyond_ids(name: str, data: TensorInfo, ids_name: str, ids: TensorInfo) -> Shape:
    """The shape of the row that `data` has for each id."""
    if data.shape is None or ids.shape is None:
        return None
    if not is_compatible(data.shape[: len(ids.shape)], ids.shape):
        raise ShapeMismatchError(
            f"{name} has shape {data.shape}, which does not start with {ids.shape},"
            f" the shape of {ids_name}"
        )
    return data.shape[len(ids.shape) :]
