"""Recognises the ops that take a few rows of a variable, and builds the fetching of just those."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops import Ops
from ..core import Operand, Operation, Output
from ..core.graph import Node, variable_of
from ..core.operation import intrinsic_kind

# The built-in ops that give the same on a table's needed rows alone, with the ids renumbered.
_TABLE_AND_IDS = {
    "GatherV2": ("params", "indices"),
    "PartitionedGather": ("parts", "ids"),
    "EmbeddingBag": ("table", "ids"),
    "WeightedEmbeddingBag": ("table", "ids"),
    "EmbeddingBagWeightsGrad": ("table", "ids"),
}


class Lookup(NamedTuple):
    node: Node
    reads: tuple[Operation, ...]  # one for each part of the table
    ids: Output[Any]

    @property
    def table(self) -> tuple[Operation, ...]:
        return tuple(variable_of(read.inputs[0]) for read in self.reads)

    def inputs_with(self, rows: object, places: object) -> list[Any]:
        """The node's inputs, with these in place of the table and the ids."""
        table, ids = _TABLE_AND_IDS[self.node.type]
        inputs = _inputs_by_name(self.node)
        parts = (rows,) if isinstance(inputs[table], tuple) else rows
        return list((inputs | {table: parts, ids: places}).values())


def as_lookup(node: Node, fed: Container[Output[Any]]) -> Lookup | None:
    parts = _table_of(node, fed)
    if not parts or any(part in fed or intrinsic_kind(part.op.op_def) != "read" for part in parts):
        return None
    inputs = _inputs_by_name(node)
    if "axis" in inputs and constant_axes(inputs["axis"], parts[0], fed) != [0]:
        return None
    return Lookup(node, tuple(part.op for part in parts), inputs[_TABLE_AND_IDS[node.type][1]])


def table_joined_for(node: Node, fed: Container[Output[Any]]) -> list[Operation]:
    """If a lookup's table is a concatenation of variables, those."""
    joins = (part.op for part in _table_of(node, fed) if part.op.type == "ConcatV2")
    sources = (each.op for join in joins for each in join.inputs)
    return [variable_of(op.inputs[0]) for op in sources if intrinsic_kind(op.op_def) == "read"]


def constant_axes(
    axes: Output[Any], tensor: Output[Any], fed: Container[Output[Any]]
) -> list[int] | None:
    """The axes of `tensor` that `axes` names, if it is a constant."""
    if axes in fed or intrinsic_kind(axes.op.op_def) != "constant":
        return None
    return [n + (tensor.rank or 0) * (n < 0) for n in axes.op.attrs["value"].ravel().tolist()]


def _table_of(node: Node, fed: Container[Output[Any]]) -> list[Output[Any]]:
    """The parts of a lookup's table, seen through the ops that only pass a value on."""
    if not node.op_def.is_builtin(*_TABLE_AND_IDS):
        return []
    table = _inputs_by_name(node)[_TABLE_AND_IDS[node.type][0]]
    parts = []
    for part in table if isinstance(table, tuple) else (table,):
        while part not in fed and part.op.op_def.is_builtin("Identity", "StopGradient"):
            (part,) = part.op.inputs
        parts.append(part)
    return parts


class Routing:
    """The ops that serve several lookups in one table. It is built in the order of its methods."""

    def __init__(self, tf: Ops, lengths: Sequence[int], ids: Sequence[Operand[Any]]) -> None:
        """Find `wanted`: the distinct rows that each part must give."""
        if len({each.dtype for each in ids}) > 1:
            ids = [tf.dtypes.cast(each, np.int64) for each in ids]
        self._tf, self._ids = tf, ids
        vectors = [each if each.rank == 1 else tf.reshape(each, [-1]) for each in ids]
        joined = tf.concat(vectors, 0) if len(ids) > 1 else vectors[0]
        distinct = tf.unique(joined, out_idx=joined.dtype)
        self._places = distinct.idx
        self.wanted: Sequence[Operand[Any]] = [distinct.y]
        if len(lengths) > 1:
            routes = tf.route_ids(distinct.y, np.array(lengths, np.int64))
            self._parts = routes.partitions
            self.wanted = tf.dynamic_partition(routes.rows, self._parts, len(lengths)).outputs

    def join(self, found: Sequence[Operand[Any]]) -> tuple[Operand[Any], list[Operand[Any]]]:
        """The rows as one table, and the ids of each lookup as places in it."""
        tf, ids = self._tf, self._ids
        rows = tf.dynamic_partition_grad(found, self._parts) if len(found) > 1 else found[0]
        places: Sequence[Operand[Any]] = [self._places]
        if len(ids) > 1:
            sizes = tf.stack([tf.size(each) for each in ids])
            places = tf.split_v(self._places, sizes, 0, len(ids)).output
        return rows, [tf.reshape_like(*pair) for pair in zip(places, ids, strict=True)]


def _inputs_by_name(node: Node) -> dict[str, Any]:
    return dict(zip((arg.name for arg in node.op_def.inputs), node._grouped_inputs(), strict=True))
