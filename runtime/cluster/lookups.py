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
    if node.type not in _TABLE_AND_IDS or not node.op_def.pack.is_builtin:
        return None
    inputs = _inputs_by_name(node)
    table, ids = (inputs[name] for name in _TABLE_AND_IDS[node.type])
    parts = table if isinstance(table, tuple) else (table,)
    if any(part in fed or intrinsic_kind(part.op.op_def) != "read" for part in parts):
        return None
    if "axis" in inputs and not is_first_axis(inputs["axis"], table, fed):
        return None
    return Lookup(node, tuple(part.op for part in parts), ids)


def table_joined_for(node: Node) -> list[Operation]:
    """If a lookup's table is a concatenation of variables, those."""
    if node.type not in _TABLE_AND_IDS or not node.op_def.pack.is_builtin:
        return []
    table = _inputs_by_name(node)[_TABLE_AND_IDS[node.type][0]]
    joined = () if isinstance(table, tuple) or table.op.type != "ConcatV2" else table.op.inputs
    reads = (each.op for each in joined if intrinsic_kind(each.op.op_def) == "read")
    return [variable_of(read.inputs[0]) for read in reads]


def is_first_axis(axes: Output[Any], tensor: Output[Any], fed: Container[Output[Any]]) -> bool:
    """Whether `axes` is a constant that names axis 0 of `tensor`, perhaps among others."""
    if axes in fed or intrinsic_kind(axes.op.op_def) != "constant":
        return False
    return bool(np.isin(axes.op.attrs["value"], (0, -(tensor.rank or 0))).any())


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
