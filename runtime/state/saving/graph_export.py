"""Writes a graph, or the part of it under a scope, as a document."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any, TypeAlias

from ...core import Graph, InvalidArgumentError, NotFoundError, ledger_of
from ...core.names import check_name
from ..keys import BaseKeys
from ..kinds import Key
from .attr_values import encode_attr
from .document import Document
from .files import Draft, PathLike, as_target, locked, storage_errors
from .folder import tidy
from .index import DataFile
from .nodes import UNBOUND, NodeRecord, to_records
from .op_records import OpRecord

KeyPredicate: TypeAlias = Callable[[Key[Any, Any]], bool]


@dataclass(frozen=True)
class _Collection:
    name: str
    kind: str
    values: list[Any]


@dataclass(frozen=True)
class GraphFile(Document):
    FORMAT = "opwright graph"

    ops: list[OpRecord]
    nodes: list[NodeRecord]
    collections: list[_Collection]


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
    with ledger_of(graph).lock:
        ops, nodes = to_records(graph, scope)
        listed = map(BaseKeys.from_name, graph.collection_names)
        chosen = {key: graph.get_collection(key) for key in listed if not keys or keys(key)}
    if scope and not nodes:
        raise NotFoundError(f"{graph!r} has no node under the export scope {scope!r}")
    unbound = (name.removeprefix(UNBOUND) for node in nodes for name in node.unbound())
    chosen[BaseKeys.UNBOUND_INPUTS] = list(dict.fromkeys(unbound))
    collections = [
        _Collection(key.name, **data)
        for key, values in chosen.items()
        if (data := key.create_collection_def(values, scope))["values"]
    ]
    for node in nodes:
        node.attrs.update({name: encode_attr(value) for name, value in node.attrs.items()})
    return GraphFile(ops, nodes, collections).encode()
