"""Writes a graph, or the part of it under a scope, as a document."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from reprlib import repr as brief
from typing import Any, TypeAlias

from ...core import Graph, InvalidArgumentError, NotFoundError, OpDef, Operation
from ...core.dtypes import dtype_name
from ...core.names import check_name
from ...core.operation import map_tensors
from ..collections import Key, Keys
from ..collections.records import stripped
from .attr_values import encode_attr
from .document import Format
from .files import Draft, PathLike, as_target, locked, storage_errors
from .folder import tidy
from .index import DataFile
from .op_records import OP_SCHEMA, describe

KeyPredicate: TypeAlias = Callable[[Key[Any, Any]], bool]

UNBOUND = "$"  # starts the full name of what lies outside the exported scope

_NODE_SCHEMA = {
    "name": str,
    "op": int,
    "inputs": {str: (str, list)},
    "outputs": [str],
    "attrs": dict,
    "control_inputs": [str],
    "device": str,
    "colocation": [str],
    "is_initializer": bool,
    "forward": (str, type(None)),
}
GRAPH_FORMAT = Format(
    "opwright graph",
    1,
    {"ops": [OP_SCHEMA], "nodes": [_NODE_SCHEMA], "collections": [{"name": str}]},
)


def export_graph(
    graph: Graph,
    path: PathLike,
    *,
    export_scope: str | None = None,
    keys: KeyPredicate | None = None,
) -> None:
    """Write the nodes and collections of `graph` to a file, which is replaced atomically.

    `export_scope` keeps what lies under that prefix, and strips it. `keys` chooses collections.
    """
    target = as_target(path, "export_graph: path")
    data = _encode(graph, as_scope(export_scope), keys)
    with storage_errors(f"write {str(target)!r}"), locked(target.parent):
        try:
            Draft(target).write(target, data)
        finally:
            tidy(target.parent, [target.name])


def write_graph_file(draft: Draft, graph: Graph) -> DataFile:
    """Write the whole graph as a file of a checkpoint."""
    data = _encode(graph, None, None)
    draft.write(draft.graph_path, data)
    return DataFile(draft.graph_path.name, len(data), len(data), hashlib.sha256(data).hexdigest())


def as_scope(scope: str | None) -> str | None:
    if scope is None or scope == "":
        return None
    name = scope.removesuffix("/") if isinstance(scope, str) else scope
    return check_name(name, allow_slashes=True)


def _encode(graph: Graph, scope: str | None, keys: KeyPredicate | None) -> bytes:
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"only a Graph can be exported, but got {brief(graph)}")
    exporter = _Exporter(graph, scope)
    with graph._lock:
        nodes = [exporter.node(each) for each in graph.operations if stripped(each.name, scope)]
        if scope and not nodes:
            raise NotFoundError(f"{graph!r} has no node under the export scope {scope!r}")
        collections = exporter.collections(keys)
    ops = list(map(describe, exporter.ops))
    return GRAPH_FORMAT.encode({"ops": ops, "nodes": nodes, "collections": collections})


class _Exporter:
    def __init__(self, graph: Graph, scope: str | None) -> None:
        self.graph = graph
        self.scope = scope
        self.ops: dict[OpDef, int] = {}
        self.unbound: dict[str, None] = {}

    def node(self, node: Operation) -> dict[str, Any]:
        op_def = node.op_def
        inputs = map_tensors(lambda output: self.source(output.name), node._grouped_inputs())
        group = [stripped(each.name, self.scope) for each in node.colocation]
        forward = self.graph._forward_of.get(node)
        return {
            "name": stripped(node.name, self.scope),
            "op": self.ops.setdefault(op_def, len(self.ops)),
            "inputs": dict(zip((arg.name for arg in op_def.inputs), inputs, strict=True)),
            "outputs": [dtype_name(output.dtype) for output in node.outputs],
            "attrs": {a.name: encode_attr(a.kind, node.attrs[a.name]) for a in op_def.attrs},
            "control_inputs": [self.source(each.name) for each in node.control_inputs],
            "device": node.device,
            "colocation": list(filter(None, group)),
            "is_initializer": self.graph.is_initializer(node),
            "forward": forward and stripped(forward.name, self.scope),
        }

    def source(self, name: str) -> str:
        inside = stripped(name, self.scope)
        if inside is None:
            self.unbound[name] = None
        return inside or UNBOUND + name

    def collections(self, keys: KeyPredicate | None) -> list[dict[str, Any]]:
        """Call this after the nodes, which tell what is unbound."""
        listed = map(Keys.from_name, self.graph.collection_names)
        chosen = {key: self.graph.get_collection(key) for key in listed if not keys or keys(key)}
        chosen[Keys.UNBOUND_INPUTS] = list(self.unbound)
        return [
            {"name": key.name, **data}
            for key, values in chosen.items()
            if (data := key.create_collection_def(values, self.scope))["values"]
        ]
