"""Recognises the ops that take a few rows of a variable, and builds the fetching of just those."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops import Ops
from ..core import Operand, Operation, Output, Scope
from ..core.graph import Node, variable_of
from ..core.lookups import SplitCall, split_call
from ..core.operand import grouped_inputs
from ..core.operation import intrinsic_kind


class Lookup(NamedTuple):
    """One of a node's lookups in a variable. A kernel may have several, and computes their ids."""

    node: Node
    number: int
    reads: tuple[Operation, ...]  # one for each part of the table

    @property
    def table(self) -> tuple[Operation, ...]:
        return tuple(variable_of(read.inputs[0]) for read in self.reads)

    @property
    def sources(self) -> list[Output[Any]]:
        """What the ids are found from."""
        call, names = _split(self.node), self.node.op_def.facts.looks_up
        return call.others if call else [_inputs_by_name(self.node)[names[1]]]

    def ids(self, scope: Scope, sources: list[Output[Any]]) -> Output[Any]:
        call = _split(self.node)
        return call._replace(others=sources).ids(scope)[self.number] if call else sources[0]


def lookups_of(node: Node, fed: Container[Output[Any]]) -> list[Lookup]:
    names = node.op_def.facts.looks_up
    given = _inputs_by_name(node) if names else {}
    if names[2:] and not _is_first_axis(given[names[0]], given[names[2]], fed):
        return []
    return [
        Lookup(node, number, tuple(part.op for part in parts))
        for number, parts in enumerate(_tables_of(node, fed))
        if all(part not in fed and intrinsic_kind(part.op.op_def) == "read" for part in parts)
    ]


def on_fetched(
    tf: Ops, scope: Scope, node: Node, inputs: Sequence[Any], fetched: Mapping[int, Any]
) -> Operation:
    """`node` on `inputs`. For some lookups, `fetched` has the rows and the places in those."""
    if call := split_call(node.op_def, inputs, node.attrs):
        pairs = (fetched.get(n) or (x, call.ids(tf.scope)[n]) for n, x in enumerate(call.tables))
        return call.on_rows(scope, [tf.gather(rows, places, 0) for rows, places in pairs])
    given = dict(zip(_inputs_by_name(node), inputs, strict=True))
    (table, ids), (found, places) = node.op_def.facts.looks_up[:2], fetched[0]
    given |= {table: (found,) if isinstance(given[table], tuple) else found, ids: places}
    attrs = {attr.name: node.attrs[attr.name] for attr in node.op_def.explicit_attrs}
    return scope.apply(node.op_def, list(given.values()), attrs)


def table_joined_for(node: Node, fed: Container[Output[Any]]) -> list[Operation]:
    """If a lookup's table is made of a list of whole variables, those."""
    makers = (part.op for parts in _tables_of(node, fed) for part in parts)
    lists = (x for op in makers if not op.op_def.facts.looks_up for x in grouped_inputs(op))
    sources = (each.op for group in lists if isinstance(group, tuple) for each in group)
    return [variable_of(op.inputs[0]) for op in sources if intrinsic_kind(op.op_def) == "read"]


def _split(node: Node) -> SplitCall | None:
    return split_call(node.op_def, node.inputs, node.attrs)


def _is_first_axis(table: Any, axis: Any, fed: Container[Output[Any]]) -> bool:
    is_constant = axis not in fed and intrinsic_kind(axis.op.op_def) == "constant"
    rank = (table[0] if isinstance(table, tuple) else table).rank or 0
    return is_constant and axis.op.attrs["value"].tolist() in (0, -rank)


def _tables_of(node: Node, fed: Container[Output[Any]]) -> list[list[Output[Any]]]:
    """The parts of each lookup's table, seen through the ops that only pass a value on."""

    def source(part: Output[Any]) -> Output[Any]:
        while part not in fed and (name := part.op.op_def.facts.copies):
            copied = _inputs_by_name(part.op)[name]
            if (
                part.is_reference
                or part.rank is None
                or copied.symbolic_shape != part.symbolic_shape
            ):
                break
            part = copied
        return part

    call, names = _split(node), node.op_def.facts.looks_up[:1]
    tables = call.tables if call else [_inputs_by_name(node)[name] for name in names]
    return [list(map(source, each if isinstance(each, tuple) else [each])) for each in tables]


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


def _inputs_by_name(node: Operation) -> dict[str, Any]:
    return dict(zip((arg.name for arg in node.op_def.inputs), grouped_inputs(node), strict=True))
