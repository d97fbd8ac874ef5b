"""Gradients of the ops that move rows by id."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from ...runtime.core import Backward, Operand
from ...runtime.core.dtypes import compute_dtype
from ...runtime.core.operation import intrinsic_kind
from ...runtime.transforms.autodiff import IndexedSlices


def gather(op: Backward) -> object:
    params, indices, grad = op["params"], op["indices"], op.grad("output")
    axis = _known_integer(op["axis"])
    if axis is None or (axis != 0 and -axis != params.rank):
        return op.call("GatherGrad", grad, indices, op["axis"], _sizes(op, params))
    if indices.rank != 1:
        flat = op.call("Reshape", indices, [-1])
        grad, indices = op.call("Reshape", grad, _rows_shape(op, flat, params)), flat
    return IndexedSlices(grad, indices, dense_shape_of(op, params))


def partitioned_gather(op: Backward) -> object:
    parts = op["parts"]
    lengths = [length_of(op, part) for part in parts]
    is_known = all(isinstance(length, int) for length in lengths)
    routes = op.call("RouteIds", op["ids"], lengths if is_known else op.call("Pack", lengths))
    grad = op.grad("output", rounded=False)
    values = op.call("DynamicPartition", grad, routes.partitions, len(parts))
    rows = op.call("DynamicPartition", routes.rows, routes.partitions, len(parts))
    shapes = (dense_shape_of(op, part) for part in parts)
    return [IndexedSlices(*each) for each in zip(values, rows, shapes, strict=True)]


def unique(op: Backward) -> object:
    """Equal elements share their gradient, as ties do elsewhere."""
    idx, ones = op["idx"], op.call("OnesLike", op["x"])
    counts = op.call("UnsortedSegmentSum", ones, idx, length_of(op, op["y"]))
    return op.call("GatherV2", op.call("RealDiv", op.grad("y"), counts), idx, 0)


def unsorted_segment_sum_grad(op: Backward) -> object:
    count = length_of(op, op["grad"])
    return op.call("UnsortedSegmentSum", op.grad("output"), op["segment_ids"], count)


def merge_slices(op: Backward) -> object:
    numbers = op.call("Unique", op["indices"]).idx
    return op.call("UnsortedSegmentSumGrad", op.grad("merged_values"), numbers)


def dynamic_partition_grad(op: Backward) -> object:
    return list(op.call("DynamicPartition", op.grad("output"), op["partitions"], len(op["parts"])))


def dynamic_stitch(op: Backward) -> object:
    return list(op.call("DynamicStitchGrad", op.grad("merged"), op["indices"]))


def embedding_bag(op: Backward) -> object:
    return _table_gradient(op, np.empty(0, compute_dtype(op["table"].dtype)))


def weighted_embedding_bag(op: Backward) -> object:
    return _table_gradient(op, _widened(op, op["weights"]))


def _table_gradient(op: Backward, weights: object) -> IndexedSlices[Any]:
    options = {name: op[name] for name in ("mode", "include_last_offset")}
    bags = (op["ids"], op["offsets"], weights)
    rows = op.call("EmbeddingBagGrad", _widened(op, op.grad("output")), *bags, **options)
    return IndexedSlices(rows.values, rows.indices, dense_shape_of(op, op["table"]), is_merged=True)


def _widened(op: Backward, tensor: Operand[Any]) -> object:
    """The sum for a popular id would lose digits in 16 bits, or overflow."""
    return op.call("Cast", tensor, "float32") if tensor.dtype.itemsize == 2 else tensor


def _known_integer(scalar: Operand[Any]) -> int | None:
    if scalar.env.is_eager:
        return int(scalar)
    is_constant = intrinsic_kind(scalar.op.op_def) == "constant"
    return int(scalar.op.attrs["value"]) if is_constant else None


def dense_shape_of(op: Backward, tensor: Operand[Any]) -> tuple[int, ...] | Operand[Any]:
    """A variable's shape is always known, so a table is never read for it."""
    if tensor.size is not None:
        return cast("tuple[int, ...]", tensor.shape)
    return cast("Operand[Any]", op.call("Shape", tensor, out_type="int64"))


def _sizes(op: Backward, tensor: Operand[Any]) -> object:
    shape = dense_shape_of(op, tensor)
    return np.array(shape, np.int64) if isinstance(shape, tuple) else shape


def length_of(op: Backward, tensor: Operand[Any]) -> object:
    known = tensor.shape[0] if tensor.shape else None
    return op.call("GatherV2", _sizes(op, tensor), 0, 0) if known is None else known


def _rows_shape(op: Backward, ids: Operand[Any], table: Operand[Any]) -> object:
    """The shape of one row of `table` for each of `ids`."""
    if table.shape is not None and all(table.shape[1:]):
        return np.array([-1, *table.shape[1:]], np.int64)
    row = op.call("Slice", _sizes(op, table), [1], [-1])
    return op.call("ConcatV2", [_sizes(op, ids), row], 0)
