"""The shape and gradient of a lookup in a table of several parts."""

from __future__ import annotations

from collections.abc import Sequence

from ...runtime.core import Backward, InvalidArgumentError, Shape, TensorInfo
from ...runtime.transforms.autodiff import IndexedSlices
from .gradients import dense_shape_of, length_of
from .shapes import looked_up


def partitioned_gather_shape(parts: Sequence[TensorInfo], ids: TensorInfo) -> Shape:
    if not parts:
        raise InvalidArgumentError("PartitionedGather: parts is empty")
    return looked_up("PartitionedGather", parts, ids)


def partitioned_gather_gradient(op: Backward) -> object:
    parts = op["parts"]
    lengths = [length_of(op, part) for part in parts]
    is_known = all(isinstance(length, int) for length in lengths)
    routes = op.call("RouteIds", op["ids"], lengths if is_known else op.call("Pack", lengths))
    grad = op.grad("output", rounded=False)
    values = op.call("DynamicPartition", grad, routes.partitions, len(parts))
    rows = op.call("DynamicPartition", routes.rows, routes.partitions, len(parts))
    shapes = (dense_shape_of(op, part) for part in parts)
    return [IndexedSlices(*each) for each in zip(values, rows, shapes, strict=True)]
