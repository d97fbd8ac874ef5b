"""Gradients of the ops that move rows by id."""

from __future__ import annotations

from typing import Any

from ...runtime.core import Backward, Operand
from ...runtime.core.operation import intrinsic_kind
from ...runtime.transforms.autodiff import IndexedSlices
from ...runtime.transforms.autodiff.slices import dense_shape_of, gathered, used_only


def gather(op: Backward) -> object:
    params, indices, grad = op["params"], op["indices"], op.grad("output")
    axis = _known_integer(op["axis"])
    if axis is None or (axis != 0 and -axis != params.rank):
        return op.call("GatherGrad", grad, indices, op["axis"], dense_shape_of(op, params))
    return gathered(op, params, indices, grad)


def partitioned_gather(op: Backward) -> object:
    parts = op["parts"]
    lengths = [_length_of(op, part) for part in parts]
    is_known = all(type(length) is int for length in lengths)
    ids, grad = used_only(op, op["ids"], op.grad("output", rounded=False))
    routes = op.call("RouteIds", ids, lengths if is_known else op.call("Pack", lengths))
    values = op.call("DynamicPartition", grad, routes.partitions, len(parts))
    rows = op.call("DynamicPartition", routes.rows, routes.partitions, len(parts))
    shapes = (dense_shape_of(op, part) for part in parts)
    return [IndexedSlices(*each) for each in zip(values, rows, shapes, strict=True)]


def unique(op: Backward) -> object:
    """Equal elements share their gradient, as ties do elsewhere."""
    idx, ones = op["idx"], op.call("OnesLike", op["x"])
    counts = op.call("UnsortedSegmentSum", ones, idx, _length_of(op, op["y"]))
    return op.call("GatherV2", op.call("RealDiv", op.grad("y"), counts), idx, 0)


def unsorted_segment_sum_grad(op: Backward) -> object:
    count = _length_of(op, op["grad"])
    return op.call("UnsortedSegmentSum", op.grad("output"), op["segment_ids"], count)


def merge_slices(op: Backward) -> object:
    numbers = op.call("Unique", op["indices"]).idx
    return op.call("UnsortedSegmentSumGrad", op.grad("merged_values"), numbers)


def dynamic_stitch_grad(op: Backward) -> object:
    """The rows are stitched over zeros, since the indices may leave out the last ones."""
    grad = op["grad"]
    every = op.call("Cast", op.call("Range", 0, _length_of(op, grad), 1), op["Tindices"])
    data = [op.call("ZerosLike", grad), *op.grad("outputs")]
    return op.call("DynamicStitch", [every, *op["indices"]], data)


def embedding_bag(op: Backward) -> object:
    return _table_gradient(op, op.grad("output"), None)


def weighted_embedding_bag(op: Backward) -> object:
    return _table_gradient(op, op.grad("output"), op["weights"])


def embedding_bag_weights_grad_of_table(op: Backward) -> object:
    return _table_gradient(op, op["grad"], op.grad("output"))


def embedding_bag_grad_of_grad(op: Backward) -> object:
    ones = op.call("OnesLike", op.call("Cast", op["ids"], op["grad"].dtype))
    weights = op.call("SliceLike", op.call("ConcatV2", [op["weights"], ones], 0), ones, [0])
    return _on_bags(op, "WeightedEmbeddingBag", *_renumbered(op), op["offsets"], weights)


def embedding_bag_grad_of_weights(op: Backward) -> object:
    dots = _on_bags(op, "EmbeddingBagWeightsGrad", op["grad"], *_renumbered(op), op["offsets"])
    return op.call("SliceLike", dots, op["weights"], [0])  # which may be empty


def _renumbered(op: Backward) -> tuple[object, object]:
    """The gradient of the merged rows as a table, and the ids as places in that."""
    return op.grad("values"), op.call("Unique", op["ids"]).idx


def _on_bags(op: Backward, op_type: str, *inputs: object) -> Any:
    return op.call(op_type, *inputs, mode=op["mode"], include_last_offset=op["include_last_offset"])


def _table_gradient(op: Backward, grad: Any, weights: Any) -> IndexedSlices[Any]:
    grad = _widened(op, grad)
    weights = [] if weights is None else _widened(op, weights)
    rows = _on_bags(op, "EmbeddingBagGrad", grad, op["ids"], op["offsets"], weights)
    return IndexedSlices(rows.values, rows.indices, dense_shape_of(op, op["table"]), is_merged=True)


def _widened(op: Backward, tensor: Operand[Any]) -> object:
    """The sum for a popular id would lose digits in 16 bits, or overflow."""
    return op.call("Cast", tensor, "float32") if tensor.dtype.itemsize == 2 else tensor


def _known_integer(scalar: Operand[Any]) -> int | None:
    if scalar.env.is_eager:
        return int(scalar)
    is_constant = intrinsic_kind(scalar.op.op_def) == "constant"
    return int(scalar.op.attrs["value"]) if is_constant else None


def _length_of(op: Backward, tensor: Operand[Any]) -> object:
    known = (tensor.symbolic_shape or (None,))[0]
    return known if type(known) is int else op.call("GatherV2", dense_shape_of(op, tensor), 0, 0)
