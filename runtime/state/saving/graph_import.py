"""Adds an exported graph to a graph: all of it, or nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from reprlib import repr as brief
from types import ModuleType
from typing import Any

from ...core import (
    Graph,
    InvalidArgumentError,
    NotFoundError,
    Op,
    OpDef,
    Operand,
    OpwrightError,
    Output,
    ledger_of,
)
from ...core.conversion import check_dtype
from ...core.dtypes import dtype_name
from ...core.shapes import is_compatible, wrong_shape
from ..collections import Keys
from ..records import prefixed
from .attr_values import decode_attr
from .files import PathLike, as_path, storage_errors
from .graph_export import GraphFile, KeyPredicate, as_scope
from .index import index_path
from .nodes import UNBOUND, NodeRecord, add_node
from .op_records import OpRecord, as_packs, find, warn_of_rounding
from .reader import Reader
from .unsummed import needless_inputs


def import_graph(
    path: PathLike,
    graph: Graph | None = None,
    *,
    import_scope: str | None = None,
    input_map: Mapping[str, Op] | None = None,
    keys: KeyPredicate | None = None,
    packs: Iterable[ModuleType] = (),
) -> Graph:
    """Add an exported graph, or that of a checkpoint's prefix, to `graph` or a new one.

    Names get the prefix `import_scope`. `input_map` replaces outputs, by their names in the file,
    and must cover the unbound inputs. `keys` chooses collections. `packs` has the users' ops.
    """
    source, scope = as_path(path, "import_graph: path"), as_scope(import_scope)
    graph = Graph() if graph is None else graph
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"import_graph needs a Graph, but got {brief(graph)}")
    ledger_of(graph).check_writable("an import")
    given, file = as_packs(packs), _read(source)
    try:
        with ledger_of(graph).all_or_nothing():
            ops = [(op, find(op, given)) for op in file.ops]
            mapped = _mapped(graph, {} if input_map is None else input_map, file.nodes)
            _Importer(graph, scope, mapped).add_nodes(file.nodes, ops)
            for collection in file.collections:
                key = Keys.from_name(collection.name)
                has_own_seed = key == Keys.RANDOM_SEEDS and graph.get_collection(key)
                if key != Keys.UNBOUND_INPUTS and not has_own_seed and (not keys or keys(key)):
                    key.parse_collection_def(vars(collection), graph, scope)
            ledger_of(graph).imported.update(
                graph.operation(prefixed(n.name, scope)) for n in file.nodes
            )
    except OpwrightError as error:
        error.args = (f"cannot import {str(source)!r}: {error}",)
        raise
    return graph


def _read(path: Path) -> GraphFile:
    if os.path.isfile(path) or not os.path.isfile(index_path(path)):
        return GraphFile.read(path)
    with storage_errors(f"read {str(path)!r}"), Reader(path) as reader:
        if reader.index.graph is None:
            raise NotFoundError(f"the checkpoint {str(path)!r} was saved without write_graph=True")
        file = reader.open(reader.index.graph)
        file.seek(0)
        return GraphFile.decode(file.read(), Path(file.name))


def _mapped(graph: Graph, input_map: Mapping[str, Op], nodes: list[NodeRecord]) -> dict[str, Op]:
    """`input_map`, by the names that the file has."""
    if not isinstance(input_map, Mapping):
        raise InvalidArgumentError(f"input_map must be a mapping, but is {brief(input_map)}")
    unbound = {name for node in nodes for name in node.unbound()}
    inside = {f"{node.name}:{k}" for node in nodes for k in range(len(node.outputs))}
    mapped: dict[str, Op] = {}
    for key, value in input_map.items():
        graph.check_input(value)
        # A bare name may stand for an unbound control input and for an output at once.
        spellings = {f"{mark}{key}{end}" for mark in ("", UNBOUND) for end in ("", ":0")}
        names = spellings & unbound or spellings & inside
        if not names:
            raise InvalidArgumentError(f"input_map has {key!r}, which names no output in it")
        if names & mapped.keys():
            raise InvalidArgumentError(f"input_map has {key!r} twice")
        if not isinstance(value, Operand) and any(":" in name for name in names):
            raise InvalidArgumentError(f"input_map[{key!r}] must be an operand, not {brief(value)}")
        mapped |= dict.fromkeys(names, value)
    if missing := sorted(name[1:] for name in unbound - mapped.keys()):
        raise InvalidArgumentError(f"input_map must cover the unbound inputs {missing}")
    return mapped


class _Importer:
    """Checks a file's nodes, and adapts them to this release's ops."""

    def __init__(self, graph: Graph, scope: str | None, mapped: dict[str, Op]) -> None:
        self.graph = graph
        self.scope = scope
        self.mapped = mapped
        self.known = dict(mapped)
        self.arguments: dict[str, dict[str, Any]] = {}  # each node's inputs and outputs, as names

    def add_nodes(self, nodes: list[NodeRecord], ops: list[tuple[OpRecord, OpDef]]) -> None:
        # First, so that a read that is added takes none. Prefixes too, to number later sub scopes.
        for name in (prefixed(record.name, self.scope) for record in nodes):
            if not ledger_of(self.graph).is_name_free(name):
                raise InvalidArgumentError(f"there is a node {name!r} already; use an import_scope")
            for prefix in accumulate(name.split("/"), "{}/{}".format):
                ledger_of(self.graph).names.claim(prefix)
        for record in nodes:
            try:
                if not 0 <= record.op < len(ops):
                    raise InvalidArgumentError(f"there is no op number {record.op}")
                self._add(record, *ops[record.op])
            except OpwrightError as error:
                error.args = (f"{error} (at node {record.name!r})",)
                raise

    def _add(self, record: NodeRecord, op: OpRecord, op_def: OpDef) -> None:
        kinds = {attr.name: attr.kind for attr in op_def.attrs}
        attrs = {
            key: decode_attr(kinds.get(key, ""), value, f"the attribute {key}")
            for key, value in record.attrs.items()
        }
        inputs, names = record.inputs, [arg.name for arg in op_def.inputs]
        needless = needless_inputs(op_def, inputs) if op.is_unsummed else []
        if op_def.forward and (kernel := op_def.forward.backward):
            # It may have come to read anything of its forward node.
            if record.forward is not None and record.forward in self.arguments:
                attrs = {**self.known[record.forward].op.attrs, **attrs}
                inputs = self.arguments[record.forward] | inputs
            attrs |= kernel.flags(op.gradient_of[1:]) if op.is_unsummed else {}
            attrs = {name: attrs.get(name) for name in kinds}
            inputs = {k: inputs[k] for k in names if k in inputs and k not in needless}
        if {*inputs, *needless} != set(names):
            raise InvalidArgumentError(
                f"{op_def.name} takes {names} in this opwright, but was exported with"
                f" {list(record.inputs)}"
            )
        lengths = (attrs.get(arg.length_attr or "") for arg in op_def.outputs)
        if any(type(length) is int and length > len(record.outputs) for length in lengths):
            raise InvalidArgumentError(f"{op_def.name} does not give {record.outputs}")
        adapted = replace(record, inputs=inputs, attrs=attrs)
        node = add_node(self.graph, adapted, op_def, self.known, self.scope)
        dtypes = [dtype_name(each.dtype) for each in node.outputs]
        if record.outputs not in (dtypes, dtypes[:1] if op.is_unsummed else None):
            raise InvalidArgumentError(f"{op_def.name} gives {dtypes}, not {record.outputs}")
        warn_of_rounding(op, op_def, node.attrs)
        outputs = {arg.name: f"{record.name}:{k}" for k, arg in enumerate(op_def.outputs)}
        self.arguments[record.name] = inputs | outputs
        for own in node.outputs:
            if (name := f"{record.name}:{own.index}") in self.mapped:
                _check_replacement(own, self.mapped[name], f"input_map[{name!r}]")


def _check_replacement(own: Output[Any], given: Any, where: str) -> None:
    if own.is_reference:  # its initializer would then overwrite the replacement
        raise InvalidArgumentError(f"{where} is a variable, which only an unbound input may be")
    check_dtype(given.dtype, own.dtype, where)
    if not is_compatible(given.shape, own.shape):
        raise wrong_shape(where, given.symbolic_shape, own.symbolic_shape)
