"""Built-in ops, other than maps and rows, that TensorFlow lacks or defines otherwise, in its ops.

Each takes the op's inputs, and by keyword its attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from ..generator.ir.dtypes import DTYPES
from ..runtime.core.dtypes import dtype_name
from . import draws
from .nodes import InexpressibleError, Nodes, Tensor
from .primitives import widened


def _reduction(
    op: str, nodes: Nodes, value: Tensor, axes: Tensor, *, keep_dims: bool, **_: Any
) -> list[Tensor]:
    wide = widened(nodes, value)
    if op == "Prod" and "float" in value.dtype:
        wide = nodes.cast(value, "float64")
    result = nodes.op(op, wide, axes, Tidx=axes.dtype, keep_dims=keep_dims)
    return [nodes.cast(result, value.dtype)]


def _mean(nodes: Nodes, value: Tensor, axes: Tensor, *, keep_dims: bool, **_: Any) -> list[Tensor]:
    if "float" in value.dtype:
        return _reduction("Mean", nodes, value, axes, keep_dims=keep_dims)
    wide = nodes.cast(value, "uint64" if value.dtype.startswith("u") else "int64")
    total, count = (
        nodes.op("Sum", each, axes, Tidx=axes.dtype, keep_dims=keep_dims)
        for each in (wide, nodes.op("OnesLike", wide))
    )
    return [nodes.cast(nodes.op("TruncateDiv", total, nodes.op("Maximum", count, 1)), value.dtype)]


def _position(
    op: str, nodes: Nodes, value: Tensor, axes: Tensor, *, output_type: Any, **_: Any
) -> list[Tensor]:
    """Of the first extreme or NaN, among the elements along several axes."""
    value = nodes.cast(value, "uint8") if value.dtype == "bool" else value
    is_found = nodes.op("Equal", value, nodes.op(op, value, axes, Tidx=axes.dtype, keep_dims=True))
    if "float" in value.dtype:
        is_found = nodes.logic("LogicalOr", is_found, nodes.op("IsNan", value))
    shape = nodes.shape(value)
    rank = nodes.size(shape)
    listed = nodes.reshape(
        nodes.op("FloorMod", nodes.cast(axes, "int64"), rank), nodes.const([-1, 1])
    )
    is_listed = nodes.logic("Any", nodes.op("Equal", listed, nodes.range(rank)), nodes.const(0))
    sizes = nodes.select(is_listed, shape, 1)
    count = nodes.op("Prod", sizes, nodes.const(0))
    nodes.require(nodes.op("Greater", count, 0), "there are no elements to search")
    positions = nodes.select(is_found, nodes.reshape(nodes.range(count), sizes), count)
    return [nodes.cast(nodes.op("Min", positions, axes, Tidx=axes.dtype), dtype_name(output_type))]


def _cumulative_sum(
    nodes: Nodes, value: Tensor, *, exclusive: bool, reverse: bool, **_: Any
) -> list[Tensor]:
    wide = nodes.cast(value, DTYPES[value.dtype].wide.name)
    sums = nodes.op("Cumsum", wide, nodes.const(-1), exclusive=exclusive, reverse=reverse)
    return [nodes.cast(nodes.cast(sums, DTYPES[value.dtype].compute.name), value.dtype)]


def _sort_keys(nodes: Nodes, value: Tensor) -> Tensor:
    """Integers in the same order, since TensorFlow's place for NaN is undefined."""
    if "float" not in value.dtype:
        return value
    value = widened(nodes, value)
    dtype = DTYPES[f"int{DTYPES[value.dtype].bits}"]
    size = nodes.op("Bitcast", nodes.op("Abs", value), gives=dtype.name, type=dtype.name)
    keys = nodes.select(nodes.op("Less", value, 0), nodes.op("Neg", size), size)
    return nodes.select(nodes.op("IsNan", value), dtype.limits[1], keys)


def _greatest(nodes: Nodes, value: Tensor, keys: Tensor, k: Tensor, dtype: str) -> list[Tensor]:
    """The values at the `k` greatest keys of each row, and their positions."""
    order = nodes.op("TopKV2", keys, nodes.cast(k, "int32")).sibling(1, "int32")
    return [nodes.gather(value, order, axis=-1, batch_dims=-1), nodes.cast(order, dtype)]


def _top_k(nodes: Nodes, value: Tensor, k: Tensor, *, index_type: Any, **_: Any) -> list[Tensor]:
    return _greatest(nodes, value, _sort_keys(nodes, value), k, dtype_name(index_type))


def _sort(nodes: Nodes, value: Tensor, *, descending: bool, **_: Any) -> list[Tensor]:
    keys, count = _sort_keys(nodes, value), nodes.size_in(nodes.shape(value), nodes.const(-1))
    return _greatest(nodes, value, keys if descending else nodes.op("Invert", keys), count, "int64")


def _add_n(nodes: Nodes, terms: Sequence[Tensor], **_: Any) -> list[Tensor]:
    total = reduce(partial(nodes.op, "AddV2"), (widened(nodes, term) for term in terms))
    return [nodes.cast(total, terms[0].dtype)]


def _product(op: str, nodes: Nodes, a: Tensor, b: Tensor, **attrs: Any) -> list[Tensor]:
    wide = (widened(nodes, x) if "float" in x.dtype else nodes.cast(x, "int64") for x in (a, b))
    flags = {name: flag for name, flag in attrs.items() if name != "T"}
    return [nodes.cast(nodes.op(op, *wide, **flags), a.dtype)]


def _segment_sum(op: str, nodes: Nodes, data: Tensor, *ids: Tensor, **attrs: Any) -> list[Tensor]:
    types = {name: dtype_name(dtype) for name, dtype in attrs.items() if name != "T"}
    return [nodes.cast(nodes.op(op, widened(nodes, data), *ids, **types), data.dtype)]


def _concat(nodes: Nodes, values: Sequence[Tensor], axis: Tensor, **_: Any) -> list[Tensor]:
    if len(values) == 1:
        return list(values)
    return [nodes.op("ConcatV2", *values, axis, N=len(values), Tidx=axis.dtype)]


def _settled(nodes: Nodes, perm: Tensor) -> Tensor:
    return nodes.op("FloorMod", nodes.cast(perm, "int64"), nodes.op("Maximum", nodes.size(perm), 1))


def _transpose(nodes: Nodes, value: Tensor, perm: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.op("Transpose", value, _settled(nodes, perm), Tperm="int64")]


def _one_hot(nodes: Nodes, ids: Tensor, *others: Tensor, axis: int, **_: Any) -> list[Tensor]:
    if axis < -1:
        if ids.shape is None:
            raise InexpressibleError("its axis counts from the end of a tensor of unknown rank")
        axis += len(ids.shape) + 1
    ids = nodes.cast(ids, "int64")
    return [nodes.op("OneHot", ids, *others, T=others[1].dtype, TI="int64", axis=axis)]


def _range(nodes: Nodes, start: Tensor, limit: Tensor, delta: Tensor, **_: Any) -> list[Tensor]:
    dtype = start.dtype
    if "float" not in dtype:
        return [nodes.op("Range", start, limit, delta, gives=dtype, T=None, Tidx=dtype)]
    first, last, step = (nodes.cast(each, "float64") for each in (start, limit, delta))
    start, delta = widened(nodes, start), widened(nodes, delta)
    exact = nodes.op("RealDiv", nodes.op("Sub", last, first), step)
    rounded = nodes.cast(nodes.cast(exact, start.dtype), "float64")
    count = nodes.op("Ceil", nodes.select(nodes.op("Less", exact, 2**24), rounded, exact))
    steps = nodes.cast(nodes.range(nodes.cast(count, "int64")), start.dtype)
    return [nodes.cast(nodes.op("AddV2", start, nodes.op("Mul", steps, delta)), dtype)]


def _partition(nodes: Nodes, data: Tensor, ids: Tensor, **attrs: Any) -> list[Tensor]:
    count = attrs["num_partitions"]
    parts = nodes.op("DynamicPartition", data, nodes.cast(ids, "int32"), num_partitions=count)
    return [parts.sibling(index, data.dtype) for index in range(count)]


def _stitch(nodes: Nodes, ids: Sequence[Tensor], data: Sequence[Tensor], **_: Any) -> list[Tensor]:
    """TensorFlow's leaves a row that no index names unset, so zeros are stitched first."""
    ids = [nodes.cast(each, "int32") for each in ids]
    joined = nodes.op("ConcatV2", nodes.const([-1]), *map(nodes.flat, ids), 0, N=len(ids) + 1)
    count = nodes.op("AddV2", nodes.op("Max", joined, 0), 1)
    empty = nodes.op("DynamicPartition", data[0], nodes.op("ZerosLike", ids[0]), num_partitions=2)
    row = nodes.op("Slice", nodes.shape(empty), nodes.const([1]), nodes.const([-1]), Index="int32")
    shape = nodes.op("ConcatV2", nodes.cast(nodes.flat(count), "int64"), row, nodes.const(0), N=2)
    zeros = nodes.broadcast(nodes.const(0, empty.dtype), shape)
    inputs = (nodes.range(count), *ids, zeros, *data)
    return [nodes.op("DynamicStitch", *inputs, T=zeros.dtype, N=len(ids) + 1)]


def _tile(nodes: Nodes, value: Tensor, multiples: Tensor, **_: Any) -> list[Tensor]:
    known = nodes.cast(value, "int64") if value.dtype.startswith("u") else value
    return [nodes.cast(nodes.op("Tile", known, multiples, Tmultiples=multiples.dtype), value.dtype)]


def _unique(nodes: Nodes, value: Tensor, *, out_idx: Any, **_: Any) -> list[Tensor]:
    distinct = nodes.op("Unique", widened(nodes, value), out_idx=dtype_name(out_idx))
    return [nodes.cast(distinct, value.dtype), distinct.sibling(1, dtype_name(out_idx))]


def _squared_norm(nodes: Nodes, value: Tensor, **_: Any) -> list[Tensor]:
    squares = nodes.op("Square", nodes.cast(nodes.flat(value), "float64"))
    return [nodes.op("Sum", squares, nodes.const(0))]


def _report_uninitialized(nodes: Nodes, names: Tensor, flags: Tensor) -> list[Tensor]:
    return [nodes.gather(names, nodes.where(nodes.logic("LogicalNot", flags)))]


def _reshape_like(nodes: Nodes, value: Tensor, like: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.reshape(value, nodes.shape(like))]


def _broadcast_like(nodes: Nodes, value: Tensor, like: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.broadcast(value, nodes.shape(like))]


def sum_like(nodes: Nodes, value: Tensor, like: Tensor, **_: Any) -> list[Tensor]:
    shape = nodes.shape(like)
    axes = nodes.op("BroadcastGradientArgs", shape, nodes.shape(value))
    (total,) = _reduction("Sum", nodes, value, axes, keep_dims=False)
    return [nodes.reshape(total, shape)]


def _spread_like(
    nodes: Nodes, value: Tensor, like: Tensor, axes: Tensor, *, divide: bool, **_: Any
) -> list[Tensor]:
    ones = nodes.op("OnesLike", nodes.cast(like, "float64"))
    repeats = nodes.op("Sum", ones, axes, Tidx=axes.dtype, keep_dims=True)
    share = nodes.reshape(value, nodes.shape(repeats))
    if divide:
        share = nodes.cast(nodes.op("RealDiv", nodes.cast(share, "float64"), repeats), value.dtype)
    return [nodes.broadcast(share, nodes.shape(like))]


def _split_like(
    nodes: Nodes, value: Tensor, likes: Sequence[Tensor], axis: Tensor, **_: Any
) -> list[Tensor]:
    count = len(likes)
    sizes = nodes.op("Pack", *(nodes.size_in(nodes.shape(like), axis) for like in likes), N=count)
    parts = nodes.op(
        "SplitV", value, sizes, nodes.cast(axis, "int32"), num_split=count, Tlen="int64"
    )
    return [parts.sibling(index, value.dtype) for index in range(count)]


def _slice_like(nodes: Nodes, value: Tensor, like: Tensor, begin: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.op("Slice", value, nodes.cast(begin, "int64"), nodes.shape(like), Index="int64")]


def _pad_like(nodes: Nodes, value: Tensor, like: Tensor, begin: Tensor, **_: Any) -> list[Tensor]:
    before = nodes.cast(begin, "int64")
    after = nodes.op("Sub", nodes.op("Sub", nodes.shape(like), nodes.shape(value)), before)
    return [nodes.op("Pad", value, nodes.op("Pack", before, after, N=2, axis=1), Tpaddings="int64")]


def _inverse_transpose(nodes: Nodes, value: Tensor, perm: Tensor, **_: Any) -> list[Tensor]:
    inverse = nodes.op("InvertPermutation", _settled(nodes, perm))
    return [nodes.op("Transpose", value, inverse, Tperm="int64")]


def _merge_slices(nodes: Nodes, indices: Tensor, values: Tensor, **_: Any) -> list[Tensor]:
    distinct = nodes.op("Unique", indices)
    ids = distinct.sibling(1, "int32"), nodes.op("Size", distinct, gives="int32")
    sums = nodes.op("UnsortedSegmentSum", widened(nodes, values), *ids, Tindices="int32")
    return [distinct, nodes.cast(sums, values.dtype)]


def _zeros(nodes: Nodes, shape: Tensor, *, dtype: Any, **_: Any) -> list[Tensor]:
    return [nodes.broadcast(nodes.const(0, dtype_name(dtype)), shape)]


RECIPES: dict[str, Callable[..., list[Tensor]]] = {
    **{op: partial(_reduction, op) for op in ("Sum", "Prod")},
    **{op: partial(_product, op) for op in ("MatMul", "BatchMatMulV2")},
    **{op: partial(_segment_sum, op) for op in ("SegmentSum", "UnsortedSegmentSum")},
    "AddN": _add_n,
    "ArgMax": partial(_position, "Max"),
    "ArgMin": partial(_position, "Min"),
    "BroadcastLike": _broadcast_like,
    "ConcatV2": _concat,
    "CumulativeSum": _cumulative_sum,
    "Dropout": draws.dropout,
    "DynamicPartition": _partition,
    "DynamicStitch": _stitch,
    "InverseTranspose": _inverse_transpose,
    "Mean": _mean,
    "MergeSlices": _merge_slices,
    "OneHot": _one_hot,
    "PadLike": _pad_like,
    "RandomSeed": draws.random_seed,
    "Range": _range,
    "ReportUninitialized": _report_uninitialized,
    "ReshapeLike": _reshape_like,
    "SliceLike": _slice_like,
    "Sort": _sort,
    "SplitLike": _split_like,
    "SpreadLike": _spread_like,
    "SquaredNorm": _squared_norm,
    "StatelessRandomNormal": partial(draws.floats, distribution="normal"),
    "StatelessRandomUniformInt": draws.integers,
    "StatelessRandomUniformIntBlock": draws.integer_block,
    "StatelessScaledRandom": draws.scaled,
    "StatelessScaledRandomBlock": draws.block,
    "StatelessTruncatedNormal": partial(draws.floats, distribution="truncated_normal"),
    "SumLike": sum_like,
    "Tile": _tile,
    "TopKV2": _top_k,
    "Transpose": _transpose,
    "Unique": _unique,
    "Zeros": _zeros,
}
