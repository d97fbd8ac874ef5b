"""The shape and gradient of a lookup in a table of several parts."""

from __future__ import annotations

from collections.abc import Sequence

from ..autodiff import IndexedSlices
from ..core import Backward, InvalidArgumentError, Shape, ShapeMismatchError, TensorInfo
from ..core.shape_rules import is_compatible
from .sparse import row_shape
from .sparse_gradients import _dense_shape, _length


def partitioned_gather_shape(parts: Sequence[TensorInfo], ids: TensorInfo) -> Shape:
    op_type = "PartitionedGather"
    if not parts:
        raise InvalidArgumentError(f"{op_type}: parts is empty")
    rows = [row_shape(op_type, f"parts[{k}]", part.shape) for k, part in enumerate(parts)]
    for k, row in enumerate(rows):
        if not is_compatible(row, rows[0]):
            raise ShapeMismatchError(
                f"{op_type}: the rows of parts[{k}] have shape {row}, but those of parts[0] have"
                f" {rows[0]}"
            )
    return None if ids.shape is None or rows[0] is None else (*ids.shape, *rows[0])


def partitioned_gather_gradient(op: Backward) -> object:
    parts = op["parts"]
    lengths = [_length(op, part) for part in parts]
    is_known = all(isinstance(length, int) for length in lengths)
    routes = op.call("RouteIds", op["ids"], lengths if is_known else op.call("Pack", lengths))
    values = op.call("DynamicPartition", op.grad("output"), routes.partitions, len(parts))
    rows = op.call("DynamicPartition", routes.rows, routes.partitions, len(parts))
    shapes = (_dense_shape(op, part) for part in parts)
    return [IndexedSlices(*each) for each in zip(values, rows, shapes, strict=True)]
