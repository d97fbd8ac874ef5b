"""A graph's nodes as data, and back: what a file holds, and what a cluster sends."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import Graph, InvalidArgumentError, Op, OpDef, Operand, Operation, Pack, ledger_of
from ...core.conversion import read_only
from ...core.dtypes import as_any_dtype, dtype_name
from ...core.graph import add_unchecked
from ...core.names import check_name
from ...core.operand import exactly_named, grouped_inputs
from ...core.operation import map_tensors
from ..records import prefixed, stripped
from .op_records import OpRecord, describe, find

UNBOUND = "$"  # starts the full name of what lies outside the recorded scope


@dataclass(frozen=True)
class NodeRecord:
    name: str
    op: int  # a position in a list of ops
    inputs: dict[str, str | tuple[str, ...]]  # by argument
    outputs: list[str]  # their dtypes
    attrs: dict[str, Any]
    control_inputs: list[str]
    device: str
    colocation: list[str]
    is_initializer: bool
    forward: str | None  # the node that a backward kernel was built for

    def sources(self) -> Iterator[str]:
        for group in self.inputs.values():
            yield from [group] if isinstance(group, str) else group

    def unbound(self) -> Iterator[str]:
        return (x for x in (*self.sources(), *self.control_inputs) if x.startswith(UNBOUND))


def to_records(graph: Graph, scope: str | None = None) -> tuple[list[OpRecord], list[NodeRecord]]:
    """The nodes under `scope`, which is stripped. Attributes keep their values as they are."""
    ops: dict[OpDef, int] = {}

    def source(each: Any) -> str:
        return stripped(each.name, scope) or UNBOUND + each.name

    def record(node: Operation) -> NodeRecord:
        inputs = map_tensors(source, grouped_inputs(node))
        forward = ledger_of(graph).forward_of.get(node)
        return NodeRecord(
            source(node),
            ops.setdefault(node.op_def, len(ops)),
            dict(zip((arg.name for arg in node.op_def.inputs), inputs, strict=True)),
            [dtype_name(output.dtype) for output in node.outputs],
            dict(node.attrs),
            list(map(source, node.control_inputs)),
            node.device,
            [name for each in node.colocation if (name := stripped(each.name, scope))],
            graph.is_initializer(node),
            stripped(forward.name, scope) if forward else None,
        )

    nodes = [record(node) for node in graph.operations if stripped(node.name, scope)]
    return list(map(describe, ops)), nodes


def from_records(
    ops: Iterable[OpRecord], nodes: Iterable[NodeRecord], packs: Sequence[Pack]
) -> Graph:
    """A new graph of nodes that this build has checked. They have no scope but that of initializers."""
    graph, op_defs, known = Graph(), [find(op, packs) for op in ops], dict[str, Any]()
    scopes = graph.base_scope, graph.base_scope.with_init_scope()
    for record in nodes:
        inputs = tuple(known[name] for name in record.sources())
        attrs = {name: _owned(value) for name, value in record.attrs.items()}
        scope, dtypes = scopes[record.is_initializer], list(map(as_any_dtype, record.outputs))
        node = add_unchecked(scope, record.name, op_defs[record.op], attrs, inputs, dtypes)
        known |= {output.name: output for output in node.outputs}
    return graph


def _owned(value: Any) -> Any:
    return read_only(value.copy()) if isinstance(value, np.ndarray) else value


def add_node(
    graph: Graph, record: NodeRecord, op_def: OpDef, known: dict[str, Op], scope: str | None = None
) -> Operation:
    """`known` has what the records' names stand for, and gains those of this node that it lacks.

    An input that the record leaves out takes its default.
    """

    def named(name: str, kind: type = Op) -> Any:
        if not isinstance(known.get(name), kind):
            what = "output" if kind is Operand else "node"
            raise InvalidArgumentError(f"it names {name!r}, which is not an earlier {what}")
        return known[name]

    name = prefixed(check_name(record.name, allow_slashes=True), scope)
    placed = replace(
        exactly_named(graph.base_scope.with_device(record.device), name),
        control_inputs=tuple(named(each).op for each in record.control_inputs),
        colocation=tuple(named(each).op for each in record.colocation),
        is_init=record.is_initializer,
    )
    if placed.device != record.device:  # which came from a part of the group outside the scope
        placed = replace(placed, colocation=())
    groups = [record.inputs.get(arg.name) for arg in op_def.inputs]
    inputs = map_tensors(lambda each: each if each is None else named(each, Operand), groups)
    node = placed.apply(op_def, inputs, record.attrs)
    if record.forward is not None:
        ledger_of(graph).forward_of[node] = named(record.forward).op
    known[record.name] = node
    for output in node.outputs:
        known.setdefault(f"{record.name}:{output.index}", output)
    return node
