"""Where an op takes each axis of its inputs, and all else that splitting a step asks of an op.

A kernel's definition says so itself. A `c` or `python` body does not, so the tables here vouch for
the built-in ones, and any other counts as mixing examples. A rule takes what a shape function does.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import nan, prod
from typing import Any, TypeAlias

import numpy as np

from ..core import ArgDef, CBody, Nest, OpDef, Operation, RowKernel
from ..core.op_def import Extent
from ..transforms.autodiff.backward import shape_only_inputs
from .examples import Kind, Length, MixingError, Rows, Tensor

# Inputs, each with the result's axis for each of its own: None where the op works along it.
Moves: TypeAlias = list[tuple[Tensor, Sequence[int | None]]]
_Axis: TypeAlias = tuple[Extent, int]  # its name, and for "..." its count from the last of those

ADDITIONS = ("AddV2", "AddN", "Sub")
PRODUCTS = ("Mul",)
LINEAR_IN_FIRST = ("Neg", "Identity", "Cast", "Reshape", "Squeeze", "Sum", "Mean", "RealDiv")
BAGS = ("EmbeddingBag", "WeightedEmbeddingBag")  # their third input is the offsets
RESHAPES = ("Reshape", "ReshapeLike")
SUMS, MEANS = ("Sum", "SquaredNorm"), ("Mean",)
# Their first input gives the result's shape, and each draw depends on its position in that.
DRAWS = (
    *("Dropout", "StatelessRandomNormal", "StatelessRandomUniform", "StatelessRandomUniformInt"),
    *("StatelessScaledRandom", "StatelessTruncatedNormal"),
)


def moves_of(op_def: OpDef) -> Callable[..., Moves] | None:
    if isinstance(op_def.body, RowKernel | Nest):
        return partial(_kernel, op_def)
    return _MOVES.get(op_def.name) if op_def.pack.is_builtin else None


def gives_only_shape(node: Operation, arg: ArgDef) -> bool:
    op_def, body = node.op_def, node.op_def.body
    if op_def.forward is not None:
        return arg.name in shape_only_inputs(op_def, node.attrs)
    if isinstance(body, RowKernel | Nest):
        sizes = (name for _, dim in op_def.dims for name in dim.names)
        return arg.name not in (*body.operands, *body.scalars, *body.axes, *sizes)
    return isinstance(body, CBody) and arg.name in body.shape_only


def _kernel(op_def: OpDef, /, *inputs: Tensor, **attrs: Any) -> Moves:
    """An axis moves if the op can be split along it, and all results have it in one place."""
    given = {arg.name: x for arg, x in zip(op_def.inputs, inputs, strict=True)}
    axes = {arg.name: _axes(op_def.axes_of(arg), given[arg.name].rank) for arg in op_def.inputs}
    leading = max(([axis for axis in own if axis[0] == "..."] for own in axes.values()), key=len)
    results: list[Sequence[_Axis | None]] = []
    for arg in op_def.outputs:
        declared = op_def.axes_of(arg)
        if arg.wanted_by and not attrs[arg.wanted_by]:
            continue
        if arg.shape_of:  # it is summed along the axes that this input repeats along
            sizes = zip(axes[arg.shape_of], given[arg.shape_of].shape, strict=True)
            results.append([None if size == 1 else axis for axis, size in sizes])
        else:
            added = len(leading) - 1 if "..." in declared else 0
            results.append(_axes(declared, len(declared) + added))

    def place(axis: _Axis) -> int | None:
        places = {result.index(axis) if axis in result else None for result in results}
        return places.pop() if len(places) == 1 and op_def.can_split(axis[0]) else None

    return [(x, list(map(place, axes[name]))) for name, x in given.items()]


def _axes(declared: tuple[Extent, ...], rank: int) -> list[_Axis]:
    """Those of a tensor of this rank, which is aligned to the right."""
    named = [(name, 0) for name in declared if name != "..."]
    leading = [("...", from_end) for from_end in range(rank - len(named), 0, -1)]
    return [*leading, *named[max(0, len(named) - rank) :]]


def _broadcast(*tensors: Tensor) -> Moves:
    rank = max(each.rank for each in tensors)
    return [(each, range(rank - each.rank, rank)) for each in tensors]


def _along(tensors: Iterable[Tensor], axes: Container[int]) -> Moves:
    """Every axis stays where it is."""
    return [
        (x, [None if n in axes or n - x.rank in axes else n for n in range(x.rank)])
        for x in tensors
    ]


def _without(x: Tensor, axes: Container[int], keep_dims: bool = False) -> Moves:
    [(_, places)] = _along([x], axes)
    kept = [place for place in places if place is not None]
    return [(x, places if keep_dims else [p if p is None else kept.index(p) for p in places])]


def _with_axis(tensors: Iterable[Tensor], axis: int) -> Moves:
    return [(x, [n + (n >= axis % (x.rank + 1)) for n in range(x.rank)]) for x in tensors]


def _reduce(x: Tensor, axes: Tensor, keep_dims: bool = False, **_: Any) -> Moves:
    return _without(x, axes.integers, keep_dims)


def explicit_attrs(node: Operation, first: Tensor) -> dict[str, Any]:
    """A Squeeze that names no axis would take that of the examples from a batch of one."""
    attrs = {attr.name: node.attrs[attr.name] for attr in node.op_def.explicit_attrs}
    if node.op_def.is_builtin("Squeeze") and first.kind is Kind.EXAMPLES:
        sizes = first.known_shape or ()
        if not attrs["squeeze_dims"] and all(isinstance(n, int | Length) for n in sizes):
            attrs["squeeze_dims"] = tuple(axis for axis, n in enumerate(sizes) if n == 1)
    return attrs


def _slice(x: Tensor, begin: Tensor, size: Tensor) -> Moves:
    box = enumerate(zip(x.shape, begin.sizes, size.sizes, strict=True))
    cut = [axis for axis, (whole, first, n) in box if first != 0 or n not in (-1, whole)]
    return _along([x, size.as_shape()] if size.kind is Kind.SIZES else [x], cut)


def _pad(x: Tensor, paddings: Tensor) -> Moves:
    return _along([x], [at // 2 for at, count in enumerate(paddings.sizes) if count != 0])


def _tile(x: Tensor, multiples: Tensor) -> Moves:
    if Kind.FIXED not in (x.kind, multiples.kind):
        raise MixingError
    return _broadcast(x, multiples.as_shape())


def _transpose(x: Tensor, perm: Tensor) -> Moves:
    return [(x, np.argsort(np.mod(perm.integers, x.rank)).tolist())]


def _product(a: Tensor, b: Tensor, swaps_a: bool, swaps_b: bool) -> Moves:
    rank = max(a.rank, b.rank)
    ends = ((a, [rank - 2, None], swaps_a), (b, [None, rank - 1], swaps_b))
    return [
        (x, [*range(rank - x.rank, rank - 2), *(last[::-1] if is_swapped else last)])
        for x, last, is_swapped in ends
    ]


def _gather(table: Tensor, ids: Tensor, axis: int = 0) -> Moves:
    axis %= table.rank
    if ids.kind is Kind.PLACES and table.shape[axis] == Length(ids.cause):
        # Each example gets the row of its own value, whatever the other values are.
        table = replace(table, kind=Kind.FIXED, known_shape=(nan,) * table.rank)
        ids = replace(ids, kind=Kind.EXAMPLES)
    after = range(axis + ids.rank, table.rank + ids.rank - 1)
    return [(table, [*range(axis), None, *after]), (ids, range(axis, axis + ids.rank))]


def _bags(table: Tensor, ids: Tensor, offsets: Tensor, *weights: Tensor, **attrs: Any) -> Moves:
    """Offsets that come with a batch are positions in its own ids."""
    (table, _rows), (ids, _ids) = _gather(table, ids)
    if offsets.kind is Kind.OFFSETS and offsets.value.item() == ids.length:
        offsets = replace(offsets, kind=Kind.EXAMPLES)
    members = (ids, *weights)
    if table.kind is not Kind.FIXED or any(
        x.kind is not Kind.EXAMPLES for x in (*members, offsets)
    ):
        raise MixingError
    count = offsets.length
    if attrs["include_last_offset"]:
        if count != Length(Rows(offsets.output)):
            raise MixingError
        count = Length(Rows(offsets.output, less=1))
    pooled = (replace(each, known_shape=(count,)) for each in (*members, offsets))
    return [(table, [None] * table.rank), *_broadcast(*pooled)]


def _reshape(x: Tensor, target: Sequence[Any], *givers: Tensor) -> Moves:
    """The elements of each worker stay together if as many rows lie before their axis."""
    sizes, length = list(target), x.length
    declared = x.output.shape[0] if x.output.shape and x.axis == 0 else None
    if declared and sizes and isinstance(sizes[0], int) and sizes[0] % declared == 0 < sizes[0]:
        sizes[0] = length * (sizes[0] // declared)  # a fixed batch size, written out
    if -1 in sizes:
        sizes[sizes.index(-1)] = prod(x.shape) / prod(size for size in sizes if size != -1)
    result = replace(x, known_shape=tuple(sizes))
    if prod(x.shape[: x.axis]) != prod(sizes[: result.axis]):
        raise MixingError
    return _broadcast(result, *(replace(result, output=each.output) for each in givers))


def _of_shape(shape: Tensor, *_: Tensor, **_attrs: Any) -> Moves:
    return _broadcast(shape.as_shape())


def _of_first(x: Tensor, *_: Tensor, **_attrs: Any) -> Moves:
    return _broadcast(x)


def _segments(data: Tensor, ids: Tensor, *_: Tensor) -> Moves:
    return [(data, [*[None] * ids.rank, *range(1, data.rank - ids.rank + 1)])]


_MOVES: dict[str, Callable[..., Moves]] = {
    **dict.fromkeys(("Sum", "Mean", "Max", "Min", "Prod", "ArgMax", "ArgMin"), _reduce),
    **dict.fromkeys(("Fill", "Zeros", *DRAWS), _of_shape),
    **dict.fromkeys(("Dropout", "HashBucket", "StringHashBucket", "RouteIds"), _of_first),
    **dict.fromkeys(("AddN", "CrossHashBucket"), lambda xs, **_: _broadcast(*xs)),
    **dict.fromkeys(BAGS, _bags),
    **dict.fromkeys(("SegmentSum", "UnsortedSegmentSum"), _segments),
    "BatchMatMulV2": lambda x, y, adj_x, adj_y: _product(x, y, adj_x, adj_y),
    "BroadcastLike": _broadcast,
    "BroadcastTo": lambda x, shape: _broadcast(x, shape.as_shape()),
    "ConcatV2": lambda xs, axis: _along(xs, axis.integers),
    "ExpandDims": lambda x, axis: _with_axis([x], *axis.integers),
    "GatherV2": lambda table, ids, axis: _gather(table, ids, *axis.integers),
    "LookupVocabulary": lambda table, keys, **_: _broadcast(keys),
    "MatMul": lambda a, b, transpose_a, transpose_b: _product(a, b, transpose_a, transpose_b),
    "OneHot": lambda ids, *_, axis: _with_axis([ids], axis),
    "Pack": _with_axis,
    "Pad": _pad,
    "PartitionedGather": lambda parts, ids: _broadcast(ids),
    "Reshape": lambda x, shape: _reshape(x, shape.sizes, shape),
    "ReshapeLike": lambda x, like: _reshape(x, like.shape, like),
    "Slice": _slice,
    "Split": lambda axis, x, num_split: _along([x], axis.integers),
    "SplitV": lambda x, sizes, axis, num_split: _along([x], axis.integers),
    "Squeeze": lambda x, squeeze_dims: _without(x, squeeze_dims or range(x.rank)),
    "Tile": _tile,
    "Transpose": _transpose,
    "Unpack": lambda x, num, axis: _without(x, [axis]),
}


def _array(x: Tensor) -> Any:
    if x.kind is Kind.OFFSETS:
        return x.value
    return np.array(x.sizes, object).reshape(() if x.rank == 0 else -1)


def _slice_of_sizes(x: Tensor, begin: Tensor, size: Tensor) -> Any:
    (first,), (count,) = begin.integers, size.integers
    return _array(x)[first:][: None if count < 0 else count]


# What these make of the integers that describe shapes. The first three also scale offsets.
SCALINGS = ("Cast", "Identity", "Mul")
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        ("Cast", "Identity", "ExpandDims", "Reshape", "Squeeze", "Unpack"),
        lambda x, *_, **_attrs: _array(x),
    ),
    "Mul": lambda x, y: _array(x) * _array(y),
    "ConcatV2": lambda xs, axis: [size for x in xs for size in x.sizes],
    "GatherV2": lambda x, ids, axis: np.take(_array(x), ids.integers),
    "Pack": lambda xs, axis: [size for x in xs for size in x.sizes],
    "Prod": lambda x, axes, keep_dims: prod(x.sizes) if axes.integers else _array(x),
    "Shape": lambda x, out_type: x.shape,
    "Size": lambda x, out_type: prod(x.shape),
    "Slice": _slice_of_sizes,
}


def _unique(x: Tensor, source: Any, **_: Any) -> list[tuple[Kind, Length, Any]]:
    if x.kind is not Kind.EXAMPLES:
        raise MixingError
    return [(Kind.DISTINCT, Length(source), None), (Kind.PLACES, x.length, None)]


def _range(
    start: Tensor, limit: Tensor, step: Tensor, source: Any
) -> list[tuple[Kind, Length, Any]]:
    if start.integers != [0] or limit.as_shape().kind is not Kind.EXAMPLES:
        raise MixingError
    length = limit.sizes[0] / step.integers[0]
    if length.factor != length.factor:
        raise MixingError
    return [(Kind.OFFSETS, length, limit.value)]


def _partition(
    data: Tensor, parts: Tensor, source: Any, num_partitions: int
) -> list[tuple[Kind, Length, Any]]:
    if not data.kind is parts.kind is Kind.EXAMPLES or data.axis or parts.axis:
        raise MixingError
    return [(data.kind, Length((parts.output, n)), None) for n in range(num_partitions)]


# These give a first axis of a new length: the kind, that length and the value of each output.
NEW_ROWS: dict[str, Callable[..., list[tuple[Kind, Length, Any]]]] = {
    "DynamicPartition": _partition,
    "Range": _range,
    "Unique": _unique,
}
