"""Shapes of the ops that move rows by id."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...runtime.core import ShapeMismatchError, TensorInfo
from ...runtime.core.shapes import Dims, is_compatible
from ..shapes import Shape, axis_of, check_shape, common_shape, integer, replaced, sizes

Tensors = Sequence[TensorInfo]
_SOME = (None,)  # as many rows as the data decides


def _row(name: str, shape: Shape) -> Shape:
    """What follows axis 0."""
    if shape == ():
        raise ShapeMismatchError(f"{name} has shape (), but must have at least rank 1")
    return None if shape is None else shape[1:]


def _row_per_id(name: str, data: TensorInfo, ids_name: str, ids: TensorInfo) -> Shape:
    """What follows the axes that `data` shares with `ids`."""
    if data.shape is None or ids.shape is None:
        return None
    if not is_compatible(data.shape[: len(ids.shape)], ids.shape):
        raise ShapeMismatchError(
            f"{name} has shape {data.shape}, which does not start with {ids.shape},"
            f" the shape of {ids_name}"
        )
    return data.shape[len(ids.shape) :]


def _rows(leading: Shape, row: Shape) -> Shape:
    return None if leading is None or row is None else (*leading, *row)


def _gathered(params: Shape, indices: Shape, axis: TensorInfo) -> Shape:
    _row("params", params)
    along = axis_of(params, "axis", axis)
    return None if indices is None else replaced(params, along, *indices)


def gather_shape(params: TensorInfo, indices: TensorInfo, axis: TensorInfo) -> Shape:
    return _gathered(params.shape, indices.shape, axis)


def gather_grad_shape(
    grad: TensorInfo, indices: TensorInfo, axis: TensorInfo, params_shape: TensorInfo
) -> Shape:
    shape = sizes("params_shape", params_shape)
    check_shape("grad", grad.shape, _gathered(shape, indices.shape, axis))
    return shape


def unsorted_segment_sum_shape(data: TensorInfo, ids: TensorInfo, count: TensorInfo) -> Shape:
    segments = integer("num_segments", count, least=0)
    return _rows((segments,), _row_per_id("data", data, "segment_ids", ids))


def unsorted_segment_sum_grad_shape(grad: TensorInfo, segment_ids: TensorInfo) -> Shape:
    return _rows(segment_ids.shape, _row("grad", grad.shape))


def segment_sum_shape(data: TensorInfo, segment_ids: TensorInfo) -> Shape:
    _row_per_id("data", data, "segment_ids", segment_ids)
    return _rows(_SOME, _row("data", data.shape))


def merge_slices_shape(indices: TensorInfo, values: TensorInfo) -> Shape:
    _row_per_id("values", values, "indices", indices)
    return _rows(_SOME, _row("values", values.shape))


def dynamic_partition_shapes(data: TensorInfo, ids: TensorInfo, num_partitions: int) -> list[Shape]:
    return [_rows(_SOME, _row_per_id("data", data, "partitions", ids))] * num_partitions


def looked_up_shape(parts: Tensors, ids: TensorInfo) -> Shape:
    """A row of one of `parts` for each id."""
    rows = [_row(f"parts[{k}]", part.shape) for k, part in enumerate(parts)]
    return _rows(ids.shape, common_shape("a row of parts", rows))


def dynamic_stitch_shape(indices: Tensors, data: Tensors) -> Shape:
    rows = [_row_per_id(f"data[{k}]", data[k], f"indices[{k}]", v) for k, v in enumerate(indices)]
    return _rows(_SOME, common_shape("a row of data", rows))


def dynamic_stitch_grad_shapes(grad: TensorInfo, indices: Tensors) -> list[Shape]:
    return [_rows(ids.shape, _row("grad", grad.shape)) for ids in indices]


def _bags(offsets: TensorInfo, options: dict[str, Any]) -> Dims:
    if not offsets.shape or not options["include_last_offset"]:
        return offsets.shape or (None,)
    if offsets.shape[0] == 0:
        raise ShapeMismatchError("offsets has shape (0,), but include_last_offset needs an element")
    return (offsets.shape[0] - 1,)


def embedding_bag_shape(
    table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, *weights: TensorInfo, **options: Any
) -> Shape:
    return _rows(_bags(offsets, options), _row("table", table.shape))


def embedding_bag_grad_shape(
    grad: TensorInfo, ids: TensorInfo, offsets: TensorInfo, weights: TensorInfo, **options: Any
) -> Shape:
    row = _row("grad", grad.shape)
    check_shape("grad", grad.shape, _rows(_bags(offsets, options), row))
    return _rows(_SOME, row)


def embedding_bag_weights_grad_shape(
    grad: TensorInfo, table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, **options: Any
) -> Shape:
    check_shape("grad", grad.shape, embedding_bag_shape(table, ids, offsets, **options))
    return ids.shape or (None,)
